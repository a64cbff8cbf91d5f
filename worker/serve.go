package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// serve joins a job from prepare, and does the task in its payload.
func serve(ctx context.Context) (err error) {
	ctx, requests := watchSignals(ctx)
	defer requests.close()
	defer func() { err = requests.explain(err) }()
	in, err := instance.Join(ctx)
	if err != nil {
		return err
	}
	defer in.Close()
	var t task
	if err := json.Unmarshal(in.Payload(), &t); err != nil {
		return fmt.Errorf("read the job's payload: %w", err)
	}
	return serveTask(ctx, in, t, requests)
}

func serveTask(ctx context.Context, in *instance.Instance, t task, requests *requests) error {
	s, err := newSession(in, t, requests)
	if err != nil {
		return err
	}
	share := func(key string, fill func(io.Writer) error) ([]byte, error) { return in.Shared(ctx, key, fill) }
	if t.Mode == config.Inference {
		return s.infer(ctx, share)
	}
	model, files, err := loadBuiltin(s.cfg, share)
	if err != nil {
		return err
	}
	return s.train(ctx, model, files)
}
