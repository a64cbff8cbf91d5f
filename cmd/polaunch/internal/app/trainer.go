package app

import (
	"github.com/urfave/cli/v2"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher"
	"github.com/polaunch/polaunch/worker"
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Usage: "a YAML `FILE` that replaces the default config"}
}

func setFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "set", KeepSpace: true, Usage: "a dotted `KEY=VALUE` that beats the config, as in optimizer.lr=0.01"}
}

func (a *app) trainCommand() *cli.Command {
	return &cli.Command{
		Name:        "train",
		Usage:       "train a built-in model",
		Description: "With no config, it trains a small network on handwritten digits. " + seeLaunchFlags,
		Flags: []cli.Flag{
			configFlag(),
			setFlag(),
			&cli.StringFlag{Name: "out", Usage: "the run's folder `DIR`", DefaultText: "a new one under runs/"},
			&cli.BoolFlag{Name: "resume", Usage: "continue the run in --out from its newest checkpoint", DisableDefaultText: true},
			&cli.StringFlag{Name: "trace", Usage: "write a trace for Perfetto to `FILE`"},
			&cli.StringFlag{Name: "metrics-addr", Usage: "serve Prometheus metrics, to anyone, at `HOST:PORT`"},
		},
		Before: operands(0, 0),
		Action: a.launchWorkers,
	}
}

func (a *app) inferCommand() *cli.Command {
	return &cli.Command{
		Name:        "infer",
		Usage:       "predict with a trained model",
		Description: "It writes predictions.csv, in the order of the input. " + seeLaunchFlags,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the folder `RUN_DIR` of a training run"},
			&cli.StringFlag{Name: "data", Usage: "the input `FILE`"},
			&cli.StringFlag{Name: "out", Usage: "the folder `DIR` for the results", DefaultText: "a new one under runs/"},
			setFlag(),
		},
		Before: operands(0, 0),
		Action: a.launchWorkers,
	}
}

func (a *app) compileCommand() *cli.Command {
	return &cli.Command{
		Name:        "compile",
		Usage:       "compile a model, and show its memory and cycles",
		Description: "It compiles for the job that the launch flags describe, and starts none. " + seeLaunchFlags,
		Flags: []cli.Flag{
			configFlag(),
			setFlag(),
			&cli.StringFlag{Name: "out", Usage: "write the executable to `FILE`"},
		},
		Before: operands(0, 0),
		Action: func(c *cli.Context) error {
			if a.launch.DryRun {
				return a.launchWorkers(c)
			}
			request, err := newRequest(c, new(a.launch.Job(true)))
			if err != nil {
				return err
			}
			return worker.Compile(request, a.stdout)
		},
	}
}

// newRequest gathers the flags of train, infer or compile. Those that a command lacks read as zero.
func newRequest(c *cli.Context, job *launcher.Job) (worker.Request, error) {
	for _, name := range c.LocalFlagNames() {
		if c.Value(name) == "" {
			return worker.Request{}, fault.Inputf("--%s: the value is empty", name)
		}
	}
	p, err := job.Plan()
	return worker.Request{
		Command: c.Command.Name,
		Config:  c.String("config"), Sets: c.StringSlice("set"),
		Out: c.String("out"), Resume: c.Bool("resume"),
		From: c.String("from"), Data: c.String("data"),
		Trace: c.String("trace"), MetricsAddr: c.String("metrics-addr"),
		Instances: len(p.Instances), InstancesSource: p.InstancesSource,
		Replicas: job.Replicas, IPUsPerReplica: job.IPUsPerReplica,
		CacheDir: job.CachePath, Offline: job.Offline && c.Command.Name != "compile",
	}, err
}

func (a *app) launchWorkers(c *cli.Context) error {
	job := a.launch.Job(true)
	job.Command = []string{workerRole}
	return a.start(c.Context, job, func(job *launcher.Job) error {
		request, err := newRequest(c, job)
		if err != nil {
			return err
		}
		prepared, err := worker.Prepare(request)
		if err != nil {
			return err
		}
		job.Payload, job.Replicas, job.IPUsPerReplica = prepared.Payload, prepared.Replicas, prepared.IPUsPerReplica
		if prepared.Tables {
			job.Command = []string{workerRole, tablesArgument}
		}
		return nil
	})
}
