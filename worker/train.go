package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/session"
	"github.com/polaunch/polaunch/worker/internal/train"
)

// programConfig stands for a file's name in messages about a [Model]'s own Config.
const programConfig = "Model.Config"

// Train is polaunch train for a program's own model. It joins the job, or with no launcher
// runs alone, and handles SIGINT, SIGTERM and SIGUSR1. Hand its error to [instance.Report].
//
// args are the flags of polaunch train: --config, --set, --out, --resume, --trace and --metrics-addr.
func Train(ctx context.Context, model Model, args []string) error {
	if model.Build == nil || model.Train == nil {
		return errors.New("worker.Train needs a Model with Build and Train")
	}
	t, err := parseFlags(args)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	if t.Source.File == "" {
		t.Source.File, t.Source.Text = programConfig, []byte(model.Config)
	}
	build := func(g *replica.Graph, batch int) models.Outputs { return models.Outputs(model.Build(g, batch)) }
	return session.WatchSignals(ctx, func(ctx context.Context, signals *session.Signals) error {
		in, err := join(ctx, t, args)
		if err != nil {
			return err
		}
		defer in.Close()
		if err := completeTask(ctx, in, &t); err != nil {
			return err
		}
		s, err := session.New(in, t, signals)
		if err != nil {
			return err
		}
		return train.Run(ctx, s, models.Model{Build: build, Train: model.Train, Test: model.Test, Tables: model.Tables})
	})
}

func parseFlags(args []string) (session.Task, error) {
	var r Request
	flags := flag.NewFlagSet(filepath.Base(os.Args[0]), flag.ContinueOnError)
	flags.StringVar(&r.Config, "config", "", "read the config from `FILE`")
	flags.Func("set", "override one key of the config, as `KEY=VALUE`", func(set string) error {
		r.Sets = append(r.Sets, set)
		return nil
	})
	flags.StringVar(&r.Out, "out", "", "write the run to `DIR` (default: a new folder under runs/)")
	flags.BoolVar(&r.Resume, "resume", false, "continue the run in --out from its newest checkpoint")
	flags.StringVar(&r.Trace, "trace", "", "write a trace for Perfetto to `FILE`")
	flags.StringVar(&r.MetricsAddr, "metrics-addr", "", "serve Prometheus metrics at `HOST:PORT`")
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(os.Stdout)
		flags.Usage()
		return session.Task{}, err
	case err != nil:
		return session.Task{}, fault.Mark(fault.Input, err)
	case flags.NArg() > 0:
		return session.Task{}, fault.Inputf("unexpected argument %q", flags.Arg(0))
	case r.Resume && r.Out == "":
		return session.Task{}, errResumeWithoutOut
	}
	source, err := config.NewSource(r.Config, r.Sets)
	source.Custom = true
	return session.Task{Mode: config.Training, Source: source, Out: r.Out, Resume: r.Resume, Trace: r.Trace, MetricsAddr: r.MetricsAddr}, err
}

// join joins the job. Each instance has read the config for itself, so they compare it.
func join(ctx context.Context, t session.Task, args []string) (*instance.Instance, error) {
	cfg, err := config.Load(t.Source, t.Mode)
	replicas := 1
	if err == nil { // Otherwise the error comes again once the job's size is known, or was owed to its absence.
		replicas = cfg.ReplicationFactor
	}
	return instance.Join(ctx, instance.DefaultReplicas(replicas),
		instance.Fingerprint{Name: "the program's arguments", Value: fmt.Sprintf("%q", args), Source: os.Args[0]},
		instance.Fingerprint{Name: "the config", Value: digest(t.Source.Text), Source: t.Source.File})
}

func digest(content []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(content)) }

// completeTask fills in what Prepare does for the built-in models, from the job that the program finds itself in.
func completeTask(ctx context.Context, in *instance.Instance, t *session.Task) error {
	if in.Offline() {
		return errOffline
	}
	source := &t.Source
	source.Instances, source.Replicas, source.CacheDir = in.Count(), in.Replicas(), in.CachePath()
	if in.IPUsPerReplica() > 1 {
		source.IPUsPerReplica = in.IPUsPerReplica()
	}
	if in.Launched() {
		t.Out = cmp.Or(t.Out, filepath.Join(runsFolder, in.Job())) // the same for every instance and attempt
	}
	t.Out = cmp.Or(t.Out, newRunName())
	if !t.Resume {
		return nil
	}
	folder, err := in.OpenFolder(ctx, t.Out)
	if err != nil {
		return err
	}
	text, err := session.ReadFile(folder, record.ConfigFile, config.MaxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if source.File == programConfig {
		source.File, source.Text, source.Recorded = filepath.Join(t.Out, record.ConfigFile), text, true
	} else {
		source.Previous = text
	}
	return err
}
