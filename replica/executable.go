package replica

import (
	"maps"
	"slices"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica/internal/compile"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/machine"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Executable is a compiled graph, and once attached, the replicas that run it in this process.
// Its methods are for one goroutine at a time.
type Executable struct {
	img       image
	cached    bool
	customOps map[string]CustomOp
	callbacks map[string]HostFunc
	injected  map[int]*Error
	step      int
	log       zerolog.Logger
	level     *zerolog.Level // overrides that of any device's logger

	// Set while attached.
	machines []*machine.Machine
	world    *collective.World // if the executable made its own
	broken   error
	call     callState

	saved []savedReplica // set while detached
}

func newExecutable(img image) *Executable {
	return &Executable{
		img: img, log: zerolog.Nop(),
		customOps: map[string]CustomOp{}, callbacks: map[string]HostFunc{}, injected: map[int]*Error{},
	}
}

// Metadata returns what was saved with a loaded executable.
func (e *Executable) Metadata() map[string]string { return maps.Clone(e.img.Metadata) }

// Cached reports whether [Compile] found the executable in the cache instead of compiling it.
func (e *Executable) Cached() bool { return e.cached }

// IR returns the program as text, with the file and line that built each op.
func (e *Executable) IR() string { return compile.Text(e.img.Program) }

// Inputs gives the type and the shape, for one micro batch, of each input.
func (e *Executable) Inputs() map[string]Spec {
	inputs := map[string]Spec{}
	for _, v := range e.img.Program.Inputs {
		value := e.img.Program.Values[v]
		inputs[value.Name] = Spec{DType(value.DType), slices.Clone(value.Shape)}
	}
	return inputs
}

// TensorNames lists the named tensors of the program, gradients included, in sorted order.
func (e *Executable) TensorNames() []string {
	p := e.img.Program
	values := slices.Clone(p.Inputs)
	for _, v := range p.Variables {
		values = append(values, v.Value)
	}
	for _, op := range p.Ops {
		values = append(values, op.Out...)
	}
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = p.Values[v].Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IsRandom reports whether a run depends on the seed, apart from the first weights.
func (e *Executable) IsRandom() bool {
	draws := slices.ContainsFunc(e.img.Program.Ops, func(op ir.Op) bool { return op.Kind == ops.Dropout || op.Dropout > 0 })
	return draws || e.img.Options.StochasticRounding && e.rounds()
}

// rounds reports whether any tensor of the graph or of the optimizer has a half type.
func (e *Executable) rounds() bool {
	o := e.img.Optimizer
	return slices.ContainsFunc(e.img.Program.Values, func(v ir.Value) bool { return v.DType.Half() }) ||
		slices.Contains([]optimizer.Storage{o.AccumulatorType, o.VelocityType, o.FirstMomentType, o.SecondMomentType}, optimizer.Float16)
}

// HardwareVersion names the target: ipu1, ipu2 or bow.
func (e *Executable) HardwareVersion() string { return e.img.Options.Target }

// Seed returns the seed. With [Executable.Step], it is the whole random state.
func (e *Executable) Seed() uint64 { return e.img.Options.RandomSeed }

// SetSeed changes the seed. Before the first Attach, that includes the seed of the first weights.
func (e *Executable) SetSeed(seed uint64) { e.img.Options.RandomSeed = seed }

// Step returns the number of the next step, from 0. It decides random numbers and the scheduled learning rate.
func (e *Executable) Step() int { return e.step }

// SetStep sets the number of the next step, as when resuming.
func (e *Executable) SetStep(step int) { e.step = step }

// SetLogLevel overrides the level of the device's logger. At debug level, each call is logged.
func (e *Executable) SetLogLevel(level zerolog.Level) {
	e.level, e.log = &level, e.log.Level(level)
}

// InjectError makes the call of Run that would take the given step fail with err instead, once.
// It is for testing what a program does about a device's faults.
func (e *Executable) InjectError(step int, err *Error) { e.injected[step] = err }
