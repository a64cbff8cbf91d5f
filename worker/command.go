package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/compare"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/evaluate"
	"github.com/polaunch/polaunch/worker/internal/inspect"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
	"github.com/polaunch/polaunch/worker/internal/train"
	"github.com/polaunch/polaunch/worker/internal/trained"
)

// Request is a command line of polaunch train, infer or compile. A zero field is a flag that was not given.
type Request struct {
	Command string   // "train", "infer" or "compile"
	Sets    []string // --set, each KEY=VALUE
	Resume  bool
	// The flags of these names.
	Config, Out, From, Data, Trace, MetricsAddr string

	// The launch flags. InstancesSource says, for messages, what decided Instances.
	Instances, Replicas, IPUsPerReplica int
	InstancesSource, CacheDir           string
	Offline                             bool
}

// Job is what a launcher needs to know to start a Request.
type Job struct {
	Replicas, IPUsPerReplica int
	// Payload must reach every instance, where [Serve] reads it.
	Payload []byte
	// Tables says that the model has embedding tables. They make a large heap with few pointers, which suits a low GOGC.
	Tables bool
}

// Prepare reads and checks the config of a train or infer request. Call it once,
// in the launcher's process, so that a mistake is reported before anything starts.
func Prepare(r Request) (*Job, error) {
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
	if _, err := t.FindModule(cfg); err != nil {
		return nil, err
	}
	t.Out = cmp.Or(t.Out, newRunName())
	payload, err := json.Marshal(t)
	return &Job{Replicas: cfg.ReplicationFactor, IPUsPerReplica: cfg.IPUs(), Payload: payload, Tables: len(cfg.Tables()) > 0}, err
}

// Serve is the whole life of one instance of a [Job]: it joins, then trains or infers.
// It handles SIGINT, SIGTERM and SIGUSR1. Hand its error to [instance.Report].
func Serve(ctx context.Context) error {
	return session.WatchSignals(ctx, func(ctx context.Context, signals *session.Signals) error {
		in, err := instance.Join(ctx)
		if err != nil {
			return err
		}
		defer in.Close()
		return serve(ctx, in, in.Payload(), signals)
	})
}

func serve(ctx context.Context, in *instance.Instance, payload []byte, signals *session.Signals) error {
	var t session.Task
	if err := json.Unmarshal(payload, &t); err != nil {
		return fmt.Errorf("read the job's payload: %w", err)
	}
	s, err := session.New(in, t, signals)
	if err != nil {
		return err
	}
	share := func(key string, fill func(io.Writer) error) ([]byte, error) { return in.Shared(ctx, key, fill) }
	module, err := s.Module(ctx)
	if err != nil {
		return err
	}
	if t.Mode == config.Inference {
		return evaluate.Infer(ctx, s, module, share)
	}
	stored, err := s.StoredSchema(ctx)
	if err != nil {
		return err
	}
	model, err := models.Load(s.Config, module, stored, share)
	if err != nil {
		return err
	}
	return train.Run(ctx, s, model)
}

// Compile compiles the training graph of a request's config, with no device, and describes it on w. With Out, it saves the executable.
func Compile(r Request, w io.Writer) error {
	t, err := newTask(r)
	if err != nil {
		return err
	}
	return train.Compile(t, w)
}

// Inspect describes on w the run, checkpoint, executable or safetensors file at path, and verifies every checksum that it meets.
func Inspect(w io.Writer, path string) error { return inspect.Path(w, path) }

// Compare reports whether two runs, tensor dumps or safetensors files hold the same bits. If not, it names on w the first that differ.
func Compare(w io.Writer, a, b string) (equal bool, err error) { return compare.Paths(w, a, b) }

func newTask(r Request) (session.Task, error) {
	t := session.Task{Mode: config.Training, Out: r.Out, Resume: r.Resume, From: r.From, Trace: r.Trace, MetricsAddr: r.MetricsAddr}
	file, recorded, err := findConfig(r)
	if err != nil {
		return t, err
	}
	if t.Source, err = config.NewSource(file, r.Sets); err != nil {
		return t, err
	}
	t.Source.Recorded = recorded
	if r.Resume && !recorded && record.Has(r.Out, checkpoint.Root) {
		t.Source.Previous, _ = os.ReadFile(filepath.Join(r.Out, record.ConfigFile)) // The checkpoint refuses a config that differs.
	}
	t.Source.Instances, t.Source.InstancesSource, t.Source.Replicas = r.Instances, r.InstancesSource, r.Replicas
	t.Source.IPUsPerReplica, t.Source.CacheDir = r.IPUsPerReplica, r.CacheDir
	if r.Command == "infer" {
		t.Mode, t.Data = config.Inference, t.Source.Abs(r.Data)
	}
	return t, nil
}

// findConfig returns the config that a request names, or else the one that its run recorded.
func findConfig(r Request) (file string, recorded bool, err error) {
	switch {
	case r.Command == "infer":
		return filepath.Join(r.From, record.ConfigFile), true, checkInfer(r)
	case r.Resume && r.Out == "":
		return "", false, errResumeWithoutOut
	case r.Resume && r.Config == "":
		file = filepath.Join(r.Out, record.ConfigFile)
		if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
			return file, true, nil
		}
	}
	return r.Config, false, nil
}

func checkInfer(r Request) error {
	switch {
	case r.From == "" || r.Data == "":
		return fault.Inputf("infer needs --from RUN_DIR and --data FILE")
	case strings.EqualFold(filepath.Ext(r.Out), ".csv"):
		return fault.Inputf("--out %s: name a folder, in which infer will write %s", r.Out, record.PredictionsFile)
	}
	return trained.CheckFinished(r.From)
}

var (
	errResumeWithoutOut = fault.Inputf("--resume needs --out DIR, the folder of the run to continue")
	errOffline          = fault.Inputf("--offline-mode attaches no device, so nothing can run")
)

const runsFolder = "runs"

// newRunName names a folder that sorts by time and that no other job will choose.
func newRunName() string {
	return filepath.Join(runsFolder, time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:4]))
}
