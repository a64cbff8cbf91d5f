package replica

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/internal/printable"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Memory is the planned peak of one IPU, in bytes of the device's types.
type Memory struct {
	// Weights includes buffers and constants, and State is the optimizer's.
	Weights, Gradients, State int64
	// Activations includes what a pipeline stashes. Temporaries belong to matmuls and to the update.
	Activations, Temporaries int64
	Code, Reserved           int64
	// Remote is optimizer state off the chip, and no part of the total.
	Remote int64
}

// Total is what the IPU must hold.
func (m Memory) Total() int64 { return ir.Memory(m).Total() }

// Memory returns the plan for each of a replica's IPUs.
func (e *Executable) Memory() []Memory {
	var all []Memory
	for _, m := range e.img.Program.Memory {
		all = append(all, Memory(m))
	}
	return all
}

// FreeMemory returns the bytes that the plan leaves on each of a replica's IPUs.
func (e *Executable) FreeMemory() []int64 {
	var free []int64
	for _, m := range e.Memory() {
		free = append(free, e.img.Options.target().Bytes()-m.Total())
	}
	return free
}

// EstimatedCycles is the cost model's figure for a call of batches_per_step steps.
func (e *Executable) EstimatedCycles() int64 {
	return e.img.Program.Cycles(e.img.Options.BatchesPerStep, e.img.Options.GradientAccumulation)
}

// Report describes the executable for people: its target, inputs and outputs, estimated cycles, memory and metadata.
func (e *Executable) Report() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range e.summary() {
		fmt.Fprintf(w, "%s\t%s\n", row[0], printable.Line(row[1]))
	}
	w.Flush()
	b.WriteString("\n")

	w = tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "IPU\tweights\tgradients\tstate\tactivations\ttemporaries\tcode\treserved\ttotal\tfull\toff chip\t")
	capacity := e.img.Options.target().Bytes()
	for ipu, m := range e.Memory() {
		fmt.Fprintf(w, "%d\t", ipu)
		for _, n := range []int64{m.Weights, m.Gradients, m.State, m.Activations, m.Temporaries, m.Code, m.Reserved, m.Total()} {
			fmt.Fprintf(w, "%s\t", humanize.IBytes(uint64(n)))
		}
		fmt.Fprintf(w, "%.1f%%\t%s\t\n", 100*float64(m.Total())/float64(capacity), humanize.IBytes(uint64(m.Remote)))
	}
	w.Flush()

	for _, key := range slices.Sorted(maps.Keys(e.img.Metadata)) {
		fmt.Fprintf(&b, "\nmetadata %s:\n", printable.Line(key))
		for line := range strings.Lines(e.img.Metadata[key]) {
			fmt.Fprintf(&b, "  %s\n", printable.Line(strings.TrimRight(line, "\r\n")))
		}
	}
	return b.String()
}

func (e *Executable) summary() [][2]string {
	o, p, t := e.img.Options, e.img.Program, e.img.Options.target()
	mode := "inference"
	if p.Training() {
		mode = "training with " + string(e.img.Optimizer.Type)
	}
	var parameters int64
	for _, i := range p.Weights() {
		parameters += int64(p.Values[p.Variables[i].Value].Shape.Len())
	}
	cycles := e.EstimatedCycles()
	rows := [][2]string{
		{"executable", fmt.Sprintf("%s in %s, compiled by polaunch %s", mode, o.precision(), e.img.Release)},
		{"target", fmt.Sprintf("%s, simulated: %d tiles, %s an IPU", t.Name, t.Tiles, humanize.IBytes(uint64(t.Bytes())))},
		{"layout", fmt.Sprintf("replicas %d, IPUs a replica %d, pipeline stages %d", o.replicas(), len(p.Memory), o.stages())},
		{"one call", fmt.Sprintf("steps %d, micro batches a step %d", o.BatchesPerStep, o.GradientAccumulation)},
		{"program", fmt.Sprintf("%d ops in %d routines, %s parameters", len(p.Ops), len(p.Routines), humanize.Comma(parameters))},
		{"estimated cycles", fmt.Sprintf("%s a call, %v at %g GHz", humanize.Comma(cycles),
			time.Duration(float64(cycles)/t.Hertz*1e9).Round(time.Microsecond), t.Hertz/1e9)},
	}
	for _, v := range p.Inputs {
		rows = append(rows, [2]string{"input", fmt.Sprint(p.Values[v].Name, " ", p.Values[v].Type)})
	}
	for _, output := range p.Outputs {
		if output.Name != "" {
			rows = append(rows, [2]string{"output", fmt.Sprint(output.Name, " ", p.Values[output.Value].Type)})
		}
	}
	for _, notice := range e.Notices() {
		rows = append(rows, [2]string{"notice", notice})
	}
	return rows
}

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
	defaults := DefaultOptions()
	add(o.stages() == 1 && o.Pipeline.Schedule != defaults.Pipeline.Schedule, "pipeline.schedule has no effect without pipeline.stages")
	add(o.stages() == 1 && o.Pipeline.UpdateSchedule == "serial", "pipeline.update_schedule: serial has no effect without pipeline.stages")
	add(!o.Outlining && o.OutlineThreshold != defaults.OutlineThreshold, "outline_threshold has no effect without outlining")
	return append(notices, p.Notices...)
}
