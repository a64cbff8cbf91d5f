package replica

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// Graph describes what one replica computes on one micro batch.
//
// Building never fails on the spot. The first mistake is kept with the line that made it,
// later calls do nothing, and [Compile] or [Graph.Err] returns it.
type Graph struct {
	ir        ir.Graph
	err       error
	names     map[string]ir.ID
	counts    map[string]int // how many ops have been given each automatic name
	customOps map[string]CustomOp
	optimizer optimizer.Config
	reserved  int64
	location  string
}

// NewGraph returns an empty graph.
func NewGraph() *Graph {
	return &Graph{
		ir:        ir.Graph{Loss: ir.None},
		names:     map[string]ir.ID{},
		counts:    map[string]int{},
		customOps: map[string]CustomOp{},
	}
}

// Err returns the first mistake made in building the graph.
func (g *Graph) Err() error { return g.err }

// Input declares a tensor that the host supplies for each micro batch.
// Inputs nested in maps and lists are named by their path, as in "pair.0"; see [Executable.Run].
func (g *Graph) Input(name string, dtype DType, shape ...int) Tensor {
	t := g.leaf(name, dtype, shape)
	if g.err == nil {
		g.ir.Inputs = append(g.ir.Inputs, t.id)
	}
	return t
}

// Layer starts a new layer, to which the ops that follow belong. Pipeline stages are cut between
// layers, recomputation keeps the tensors that pass between them, and ops are named after them.
func (g *Graph) Layer(name string) {
	if name == "" || slices.Contains(g.ir.Layers, name) {
		g.failf("layer %q: each layer needs a name of its own", name)
		return
	}
	g.ir.Layers = append(g.ir.Layers, name)
}

// Output returns a tensor to the host under the given name. It takes a [Tensor],
// or maps with string keys and slices of them, nested to any depth.
func (g *Graph) Output(name string, tensors any) {
	err := flatten(name, tensors, func(name string, t Tensor) error {
		g.output(ir.Output{Name: name}, t)
		return nil
	})
	if err != nil {
		g.failf("output %v", err)
	}
}

// OutputGradient returns to the host the gradient of each micro batch's loss with respect to t,
// without loss scaling. It comes back for every micro batch, whatever the output mode.
func (g *Graph) OutputGradient(name string, t Tensor) {
	if g.float("output "+name, t) {
		g.output(ir.Output{Name: name, Gradient: true}, t)
	}
}

func (g *Graph) output(o ir.Output, t Tensor) {
	if !g.owns(t) {
		return
	}
	if o.Name == "" || slices.ContainsFunc(g.ir.Outputs, func(p ir.Output) bool { return p.Name == o.Name }) {
		g.failf("output %q: each output needs a name of its own", o.Name)
		return
	}
	o.Value = t.id
	g.ir.Outputs = append(g.ir.Outputs, o)
}

// Minimize makes this a training graph: each step updates the weights to lower the loss,
// a single number that is the mean over the micro batch.
func (g *Graph) Minimize(loss Tensor, with optimizer.Config) {
	switch {
	case !g.float("minimize", loss):
	case g.ir.Training():
		g.failf("minimize: the graph already has a loss")
	case loss.shape().Len() != 1:
		g.failf("minimize: the loss has shape %v, and must be one number; take its Mean", loss.shape())
	default:
		g.ir.Loss, g.optimizer = loss.id, with
	}
}

// Reserve counts bytes that something outside the graph, such as an embedding table,
// keeps on the first IPU.
func (g *Graph) Reserve(bytes int64) {
	if bytes < 0 {
		g.failf("reserve: %d bytes is negative", bytes)
	}
	g.reserved += bytes
}

// leaf adds a value that no op computes.
func (g *Graph) leaf(name string, dtype DType, shape ir.Shape) Tensor {
	t := typeOf(dtype, shape)
	if !g.validType(name, t) || !g.claim(name, ir.ID(len(g.ir.Values))) {
		return g.invalid()
	}
	return Tensor{g, g.ir.NewValue(name, t)}
}

// apply adds an op, if its shape rule allows, and returns its first result.
// asked is for the operators whose operands do not decide their results.
func (g *Graph) apply(kind ir.Kind, attrs ir.Attrs, in []Tensor, asked ...ir.Type) Tensor {
	if !g.owns(in...) {
		return g.invalid()
	}
	op := ir.Op{Code: ir.Code{Kind: kind, Attrs: attrs}, Site: ir.Site{Source: g.source(), Layer: max(len(g.ir.Layers)-1, 0)}}
	for _, t := range in {
		op.In = append(op.In, t.id)
	}
	out, err := ops.ResultTypes(&g.ir, &op, asked...)
	if err != nil {
		return g.failf("%w", err)
	}
	if slices.ContainsFunc(out, func(t ir.Type) bool { return !g.validType(string(kind), t) }) {
		return g.invalid()
	}
	first := ir.ID(len(g.ir.Values))
	if op.Name = g.nextName(string(kind)); ops.Is(kind, ops.Random) {
		op.Index = int(first)
	}
	if g.ir.Emit(op, out...); len(out) == 0 {
		return g.invalid()
	}
	g.names[op.Name] = first
	return Tensor{g, first}
}

// nextName returns an unused name such as "layers.0/matmul" or "layers.0/matmul_1".
func (g *Graph) nextName(word string) string {
	if n := len(g.ir.Layers); n > 0 {
		word = g.ir.Layers[n-1] + "/" + word
	}
	for {
		name := word
		if n := g.counts[word]; n > 0 {
			name = fmt.Sprintf("%s_%d", word, n)
		}
		g.counts[word]++
		if _, taken := g.names[name]; !taken {
			return name
		}
	}
}

func (g *Graph) claim(name string, id ir.ID) bool {
	if _, taken := g.names[name]; taken || name == "" {
		g.failf("tensor %q: each tensor needs a name of its own", name)
		return false
	}
	g.names[name] = id
	return true
}

// maxElements bounds one tensor, far above what any target holds, so that sizes cannot overflow.
const maxElements = 1 << 40

func (g *Graph) validType(what string, t ir.Type) bool {
	if !t.DType.Float() && t.DType != ir.Int32 {
		g.failf("%s: unknown element type %q", what, t.DType)
	}
	room := maxElements
	for _, d := range t.Shape {
		if d <= 0 {
			g.failf("%s: shape %v has no elements; every extent must be at least 1", what, t.Shape)
		} else if room /= d; room == 0 {
			g.failf("%s: shape %v has more than 2^40 elements", what, t.Shape)
		}
	}
	return g.err == nil
}

// owns reports whether building can go on with these tensors.
func (g *Graph) owns(tensors ...Tensor) bool {
	for _, t := range tensors {
		if t.g != g {
			g.failf("a tensor is unset, or belongs to another graph")
		}
	}
	return g.err == nil
}

// float is like owns, and also refuses integers.
func (g *Graph) float(what string, t Tensor) bool {
	if g.owns(t) && !t.typ().DType.Float() {
		g.failf("%s: %v is not floating point; Cast it first", what, t)
	}
	return g.err == nil
}

// Fail records a mistake of the caller's own, such as a bad file, unless the graph has one already.
// It returns a tensor with which building can run to its end.
func (g *Graph) Fail(err error) Tensor {
	if g.err == nil {
		g.err = misuse(g.location, "%w", err)
	}
	return g.invalid()
}

func (g *Graph) failf(format string, args ...any) Tensor {
	if g.err == nil {
		g.err = misuse(g.source(), format, args...)
	}
	return g.invalid()
}

func (g *Graph) invalid() Tensor { return Tensor{g, ir.None} }

// SetLocation says where the ops that follow come from, such as a node of a file.
// Errors and the IR then give that in place of the line of Go. The empty string ends it.
func (g *Graph) SetLocation(location string) { g.location = location }

func (g *Graph) source() string {
	if g.location != "" {
		return g.location
	}
	return callerLine()
}

// callerLine finds the nearest caller outside this package.
func callerLine() string {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs[:])])
	own, _ := frames.Next()
	for {
		f, more := frames.Next()
		if !more || path.Dir(f.File) != path.Dir(own.File) || strings.HasSuffix(f.File, "_test.go") {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
}
