package replica

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Notices lists the options that the compiler did not take as given,
// and those that found nothing to act on. Attach logs them.
func (e *Executable) Notices() []string {
	o, p := e.img.Options, e.img.Program
	var notices []string
	add := func(applies bool, text string) {
		if applies {
			notices = append(notices, text)
		}
	}
	rounded, asked, _ := o.ipus()
	add(rounded != asked, fmt.Sprintf("a replica takes %d IPUs: its %d are rounded up to a power of two", rounded, asked))
	add(o.precision() != o.Precision, "deterministic turns mixed precision into float32")
	add(slices.Contains(o.Partials, "half") && !slices.ContainsFunc(p.Ops, func(op ir.Op) bool { return op.HalfPartials }),
		"partials: half has no effect on matmuls with float32 results; see precision")
	add(o.StochasticRounding && !e.rounds(), "stochastic_rounding has no effect, as no tensor has a half type; see precision")
	add(len(o.OpPrecision) > 0 && o.precision() == "float32", "op_precision has no effect, as precision is float32")
	add(o.MinRemoteTensorSize > 0 && o.OptimizerLocation != "off_chip", "min_remote_tensor_size has no effect without optimizer_location: off_chip")
	usual := DefaultOptions()
	add(o.stages() == 1 && o.Pipeline.Schedule != usual.Pipeline.Schedule, "pipeline.schedule has no effect without pipeline.stages")
	add(o.stages() == 1 && o.Pipeline.UpdateSchedule == "serial", "pipeline.update_schedule: serial has no effect without pipeline.stages")
	add(!o.Outlining && o.OutlineThreshold != usual.OutlineThreshold, "outline_threshold has no effect without outlining")
	return append(notices, p.Notices...)
}
