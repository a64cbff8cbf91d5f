package replica

import (
	"cmp"
	"context"
	"io"
	"runtime"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/replica/internal/compile"
	"github.com/polaunch/polaunch/replica/internal/machine"
)

// Device says where an executable runs. The zero value runs all its replicas in this process.
type Device struct {
	// Groups has the group of all replicas, as seen by each replica that this executable runs.
	Groups []*collective.Group
	// Kernels is avx512, avx2 or go; by default the fastest that the CPU runs.
	Kernels string
	// Threads is the number for each replica; by default the cores, shared among the Groups.
	// It never changes a result.
	Threads int
	// Logger receives notices and warnings. The zero value discards them.
	Logger zerolog.Logger
	// WriteDump stores a file of the dump, such as "step-0/replica-1.safetensors", with the content
	// that fill writes. Replicas call it at the same time. By default the file goes under [Dump.Path].
	WriteDump func(name string, fill func(io.Writer) error) error
}

// Attach makes the executable ready to run, with its weights at their first values or where
// [Executable.Detach] left them. In training, every replica of the job must call it.
func (e *Executable) Attach(ctx context.Context, d Device) error {
	if e.IsAttached() {
		return misuse("", "the executable is already attached")
	}
	if e.log = d.Logger; e.level != nil {
		e.log = e.log.Level(*e.level)
	}
	err := e.start(ctx, d)
	if err == nil {
		err = e.restoreReplicas()
	}
	if err != nil {
		e.release()
		return publicError(err)
	}
	if e.machines[0].Group().Rank() == 0 {
		for _, notice := range e.Notices() {
			e.log.Warn().Msg(notice)
		}
	}
	return nil
}

// IsAttached reports whether the executable can run.
func (e *Executable) IsAttached() bool { return e.machines != nil }

// Close frees the device, if attached, and forgets the weights, the optimizer's state and the step.
func (e *Executable) Close() {
	e.release()
	e.saved, e.step = nil, 0
}

func (e *Executable) release() {
	for _, m := range e.machines {
		if m != nil {
			m.Close()
		}
	}
	if e.world != nil {
		e.world.Close()
	}
	e.machines, e.world, e.broken, e.call = nil, nil, nil, callState{}
}

func (e *Executable) needAttached() error {
	if !e.IsAttached() {
		return misuse("", "the executable is only compiled; Attach it to a device first")
	}
	return nil
}

func (e *Executable) start(ctx context.Context, d Device) error {
	if err := e.findGroups(ctx, &d); err != nil {
		return err
	}
	cfg, err := e.machineConfig(d)
	if err != nil {
		return err
	}
	e.machines = make([]*machine.Machine, len(d.Groups))
	e.call = e.newCallState(cfg.Collect)
	return e.eachReplica(ctx, func(ctx context.Context, local int) (err error) {
		own := cfg
		own.Group, own.Local, own.Host = d.Groups[local], local, e.hostBinder(d.Groups[local].Rank())
		e.machines[local], err = machine.New(ctx, e.img.Program, own, e.Seed())
		return err
	})
}

// findGroups checks the device's groups, or makes a world for them.
func (e *Executable) findGroups(ctx context.Context, d *Device) (err error) {
	o := e.img.Options
	if len(d.Groups) == 0 {
		e.world, err = collective.Connect(ctx, collective.Config{
			Job: "replica", Members: []collective.Member{{Host: "local", Ranks: o.replicas()}},
			OpTimeout: o.OpTimeout, Logger: e.log,
		})
		if err != nil {
			return err
		}
		for local := range o.replicas() {
			d.Groups = append(d.Groups, e.world.Group(local))
		}
	}
	for _, g := range d.Groups {
		if g.Size() != o.replicas() {
			return misuse("", "replication_factor: the executable was compiled for %d replicas, and the job has %d", o.replicas(), g.Size())
		}
		if o.Deterministic && !g.Canonical() {
			return misuse("", "deterministic: the job's collective algorithm sums in an order that depends on its layout; use auto, pairwise or fullmesh")
		}
	}
	return nil
}

func (e *Executable) machineConfig(d Device) (cfg machine.Config, err error) {
	o, p := e.img.Options, e.img.Program
	cfg = machine.Config{
		Threads:      cmp.Or(d.Threads, runtime.GOMAXPROCS(0)/len(d.Groups)),
		MicroBatches: o.GradientAccumulation, Locals: len(d.Groups),
		Stochastic: o.StochasticRounding, NaNOnOverflow: o.FPExceptions.has("nanoo"),
		Traps: o.FPExceptions.traps(), Timeout: o.OpTimeout, SerialUpdate: o.Pipeline.UpdateSchedule == "serial",
		Dump: machine.Dump{
			Write: o.Dump.writer(d), Includes: o.Dump.Includes, Ops: o.Dump.Ops,
			Inputs: o.Dump.Mode == "input" || o.Dump.Mode == "all", Outputs: o.Dump.Mode != "input",
		},
	}
	for _, output := range p.Outputs {
		cfg.Collect = append(cfg.Collect, e.collect(output))
	}
	if cfg.Kernels, err = kernel.Choose(d.Kernels); err != nil {
		return cfg, misuse("", "%w", err)
	}
	if p.Training() {
		cfg.Plan, err = compile.UpdatePlan(&p.Graph, o.updateConfig(e.img.Optimizer))
	}
	return cfg, err
}

// eachReplica calls f for all local replicas at once. The first error cancels the others, which may be waiting for it.
func (e *Executable) eachReplica(ctx context.Context, f func(ctx context.Context, local int) error) error {
	if len(e.machines) == 1 {
		return f(ctx, 0)
	}
	shared, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var group errgroup.Group
	for local := range e.machines {
		group.Go(func() error {
			err := f(shared, local)
			if err != nil {
				cancel(err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return context.Cause(shared)
	}
	return nil
}
