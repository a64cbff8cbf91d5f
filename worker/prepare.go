package worker

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/command"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// task is a request that depends on no file and no working directory: the payload of a job.
type task struct {
	Mode   config.Mode
	Source config.Source

	Out         string // as the user named it, for messages; the launcher resolves it
	Resume      bool
	From, Data  string
	Trace       string
	MetricsAddr string
}

func prepare(r command.Request) (*command.Job, error) {
	if r.Offline {
		return nil, fmt.Errorf("%w; polaunch compile needs none", errOffline)
	}
	t, err := newTask(r)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(t.Source, t.Mode)
	if err != nil {
		return nil, err
	}
	t.Out = cmp.Or(t.Out, newRunName())
	payload, err := json.Marshal(t)
	return &command.Job{Replicas: cfg.ReplicationFactor, IPUsPerReplica: cfg.IPUs(), Payload: payload}, err
}

func newTask(r command.Request) (task, error) {
	t := task{Mode: config.Training, Out: r.Out, Resume: r.Resume, From: r.From, Trace: r.Trace, MetricsAddr: r.MetricsAddr}
	file, recorded, err := findConfig(r)
	if err != nil {
		return t, err
	}
	if t.Source, err = config.NewSource(file, r.Sets); err != nil {
		return t, err
	}
	t.Source.Recorded = recorded
	t.Source.Instances, t.Source.InstancesSource, t.Source.Replicas = r.Instances, r.InstancesSource, r.Replicas
	t.Source.IPUsPerReplica, t.Source.CacheDir = r.IPUsPerReplica, r.CacheDir
	if r.Command == "infer" {
		t.Mode, t.Data = config.Inference, t.Source.Abs(r.Data)
	}
	return t, nil
}

// findConfig returns the config that a request names, or else the one that its run recorded.
func findConfig(r command.Request) (file string, recorded bool, err error) {
	switch {
	case r.Command == "infer":
		return filepath.Join(r.From, configFile), true, checkInfer(r)
	case r.Resume && r.Out == "":
		return "", false, errResumeWithoutOut
	case r.Resume && r.Config == "":
		file = filepath.Join(r.Out, configFile)
		if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			return file, true, nil
		}
	}
	return r.Config, false, nil
}

func checkInfer(r command.Request) error {
	switch {
	case r.From == "" || r.Data == "":
		return fault.Inputf("infer needs --from RUN_DIR and --data FILE")
	case strings.EqualFold(filepath.Ext(r.Out), ".csv"):
		return fault.Inputf("--out %s: name a folder, in which infer will write %s", r.Out, predictionsFile)
	case record.Unfinished(r.From):
		return fault.Inputf("--from %s: that run is going on, or stopped before its end, so its final weights do not exist yet; "+
			"to finish a stopped run, use train --resume --out %[1]s", r.From)
	case !record.Has(r.From, record.WeightsFile):
		return fault.Inputf("--from must name the folder of a finished run, and there is no %s", filepath.Join(r.From, record.WeightsFile))
	}
	return nil
}

var (
	errResumeWithoutOut = fault.Inputf("--resume needs --out DIR, the folder of the run to continue")
	errOffline          = fault.Inputf("--offline-mode attaches no device, so nothing can run")
)

// newRunName names a folder that sorts by time and that no other job will choose.
func newRunName() string {
	return filepath.Join(runsFolder, time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:4]))
}
