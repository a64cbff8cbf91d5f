package replica

import (
	"maps"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/replica/internal/compile"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Compile turns a graph into an executable. It needs no device, and leaves the graph as it is.
// It fails if the result does not fit the target, saying what would help.
func Compile(g *Graph, o Options) (*Executable, error) {
	if g.err != nil {
		return nil, g.err
	}
	if o.Target == "" && o.Precision == "" {
		return nil, misuse("", "the options are unset; start from replica.DefaultOptions()")
	}
	if err := o.Validate(); err != nil {
		return nil, err
	}
	source, err := g.withOutputs(o.Outputs)
	if err != nil {
		return nil, err
	}
	if err := o.checkAgainst(source); err != nil {
		return nil, err
	}
	cfg := o.compilerConfig(g.optimizer)
	cfg.Reserved = g.reserved
	img := image{Options: o, Optimizer: g.optimizer.Clone(), Release: version.Release}
	cached := false
	if o.ExecutableCacheDir == "" {
		img.Program, err = compile.Compile(source, cfg)
	} else {
		cached, err = img.fetch(source, cfg)
	}
	if err != nil {
		return nil, publicError(err)
	}
	img.Program.Variables = slices.Clone(source.Variables) // with the loaded values, which the cache lacks
	e := newExecutable(img)
	e.cached, e.customOps = cached, maps.Clone(g.customOps)
	if err := e.checkFunctions(false); err != nil {
		return nil, err
	}
	if err := checkOpWords("dump.ops", o.Dump.Ops, &img.Program.Graph); err != nil {
		return nil, err
	}
	return e, nil
}

// withOutputs returns the graph with the named tensors as further outputs.
func (g *Graph) withOutputs(names []string) (*ir.Graph, error) {
	source := g.ir.Clone()
	for _, name := range names {
		if slices.ContainsFunc(source.Outputs, func(o ir.Output) bool { return o.Name == name }) {
			continue
		}
		id, ok := g.names[name]
		if !ok {
			return nil, misuse("", "outputs: the graph has no tensor %q%s", name, g.hintAtTensors(name))
		}
		source.Outputs = append(source.Outputs, ir.Output{Name: name, Value: id})
	}
	return source, nil
}

// hintAtTensors gives the name that was probably meant, or else those of the graph's last results.
func (g *Graph) hintAtTensors(name string) string {
	if hint := suggest.Hint(name, slices.Sorted(maps.Keys(g.names))); hint != "" {
		return hint
	}
	var last []string
	for _, v := range g.ir.Values[max(len(g.ir.Values)-6, 0):] {
		last = append(last, v.Name)
	}
	return "; the last ones are " + strings.Join(last, ", ")
}

// checkAgainst checks the options that depend on the graph.
func (o Options) checkAgainst(g *ir.Graph) error {
	switch stages := o.stages(); {
	case !g.Training() && len(g.Outputs) == 0:
		return misuse("", "the graph has no loss and no outputs")
	case g.Training() && o.GradientAccumulation < 2*stages-1:
		return misuse("", "gradient_accumulation: training with %d pipeline stages needs at least %d micro batches, not %d",
			stages, 2*stages-1, o.GradientAccumulation)
	case !g.Training() && o.BatchesPerStep*o.GradientAccumulation < stages:
		return misuse("", "batches_per_step: inference with %d pipeline stages needs at least as many batches, not %d",
			stages, o.BatchesPerStep)
	}
	return checkOpWords("op_precision", o.OpPrecision, g)
}

// checkOpWords refuses a word that is no op type, and names no op or layer of the graph.
func checkOpWords(key string, words []string, g *ir.Graph) error {
	if len(words) == 0 {
		return nil
	}
	valid := slices.Clone(g.Layers)
	for _, kind := range ops.UserKinds() {
		valid = append(valid, string(kind))
	}
	for _, op := range g.Ops {
		valid = append(valid, op.Name, string(op.Kind))
	}
	for _, word := range words {
		if !slices.Contains(valid, word) {
			return misuse("", "%s: %q is no op type, op or layer of the graph%s", key, word, suggest.Hint(word, valid))
		}
	}
	return nil
}
