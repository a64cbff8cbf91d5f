package worker

import (
	"fmt"
	"io"

	"github.com/polaunch/polaunch/internal/command"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// compileRequest is polaunch compile. It reads the training data, which decides the model's shape.
func compileRequest(r command.Request, w io.Writer) error {
	t, err := newTask(r)
	if err != nil {
		return err
	}
	cfg, err := config.Load(t.Source, config.Training)
	if err != nil {
		return err
	}
	recorded, err := cfg.Record()
	if err != nil {
		return err
	}
	model, _, err := loadBuiltin(cfg, nil)
	if err != nil {
		return err
	}
	if _, _, err := plan(cfg, model.Train); err != nil {
		return err
	}
	d, err := compileTraining(cfg, model)
	if err != nil {
		return err
	}
	text := d.Report()
	if dir := cfg.ExecutableCacheDir; d.Cached() {
		text += fmt.Sprintf("found in the executable cache, %s\n", dir)
	} else if dir != "" {
		text += fmt.Sprintf("compiled into the executable cache, %s\n", dir)
	}
	if r.Out != "" {
		if err := d.Save(r.Out, map[string]string{"config": string(recorded)}); err != nil {
			return err
		}
		text += fmt.Sprintf("saved to %s\n", r.Out)
	}
	_, err = io.WriteString(w, text)
	return err
}
