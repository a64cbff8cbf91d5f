package replica_test

import (
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

func TestOpsComputeKnownValues(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32, 2, 3) // 1 2 3 / 4 5 6
	column := g.Constant(replica.Array{Shape: dims(2, 1), Float32: []float32{10, 20}})
	e := float32(math.E)
	cases := []struct {
		y     replica.Tensor
		shape []int
		want  []float32
	}{
		{x.Add(column), dims(2, 3), []float32{11, 12, 13, 24, 25, 26}},
		{column.Sub(x), dims(2, 3), []float32{9, 8, 7, 16, 15, 14}},
		{g.Scalar(60).Div(x), dims(2, 3), []float32{60, 30, 20, 15, 12, 10}},
		{x.Mul(x).Sqrt().Log().Exp(), dims(2, 3), []float32{1, 2, 3, 4, 5, 6}},
		{x.Sub(g.Scalar(4)).ReLU(), dims(2, 3), []float32{0, 0, 0, 0, 1, 2}},
		{x.Transpose(), dims(3, 2), []float32{1, 4, 2, 5, 3, 6}},
		{x.MatMulT(x), dims(2, 2), []float32{14, 32, 32, 77}},
		{x.Transpose().MatMul(column), dims(3, 1), []float32{90, 120, 150}},
		{x.Reshape(2, 1, 3).MatMul(x.Reshape(2, 3, 1)), dims(2, 1, 1), []float32{14, 77}},
		{x.Sum(), nil, []float32{21}},
		{x.Sum(0), dims(3), []float32{5, 7, 9}},
		{x.Mean(-1), dims(2), []float32{2, 5}},
		{x.Scale(-1).Max(1), dims(2), []float32{-1, -4}},
		{x.Concat(1, column), dims(2, 4), []float32{1, 2, 3, 10, 4, 5, 6, 20}},
		{x.Slice(1, 1, 2), dims(2, 1), []float32{2, 5}},
		{column.Broadcast(2, 2), dims(2, 2), []float32{10, 10, 20, 20}},
		{x.Gather(g.Constant(ints(1, 1))), dims(2, 3), []float32{4, 5, 6, 4, 5, 6}},
		{x.Scale(-0.7).Cast(replica.Int32).Cast(replica.Float32), dims(2, 3), []float32{0, -1, -2, -2, -3, -4}},
		{g.Scalar(2049).Cast(replica.Float16), nil, []float32{2048}},
		{g.Scalar(257).Cast(replica.BFloat16), nil, []float32{256}},
		{x.Slice(1, 0, 2).Softmax(), dims(2, 2), []float32{1 / (1 + e), e / (1 + e), 1 / (1 + e), e / (1 + e)}},
		{x.Slice(1, 0, 2).LayerNorm("norm"), dims(2, 2), []float32{-1, 1, -1, 1}},
		{x.Scale(0).CrossEntropy(g.Constant(ints(0, 2))).Exp(), dims(2), []float32{3, 3}},
		{column.SquaredError(column.Scale(2)), dims(2, 1), []float32{100, 400}},
		{g.Scalar(0).BinaryCrossEntropy(g.Scalar(1)).Exp(), nil, []float32{2}},
		{x.Dropout(0.5), dims(2, 3), []float32{1, 2, 3, 4, 5, 6}}, // no loss, so no dropout
		// Equal keys make each position the mean of the values so far.
		{g.Constant(floats(1, 0, 2, 1, 0, 6)).Reshape(1, 2, 3).CausalAttention(1), dims(1, 2, 1), []float32{2, 4}},
	}
	for i, c := range cases {
		g.Output(fmt.Sprint(i), c.y)
	}
	outputs := run(t, attached(t, g, "output_mode: final"), replica.Arrays{"x": floats(1, 2, 3, 4, 5, 6)}).Outputs
	for i, c := range cases {
		got := outputs[fmt.Sprint(i)]
		same(t, c.y.String(), got.Shape[1:], c.shape...)
		for n, want := range c.want {
			if !near(float64(got.Float32[n]), float64(want), 2e-5) {
				t.Errorf("case %d: %v is %v, want %v", i, c.y, got.Float32, c.want)
				break
			}
		}
	}
}

func TestResultsTakeTheCommonTypeOrFloat32(t *testing.T) {
	g := replica.NewGraph()
	half, brain := g.Input("half", replica.Float16), g.Input("brain", replica.BFloat16)
	got := []replica.DType{
		half.Add(half).DType(), half.Add(g.Scalar(1)).DType(), g.Scalar(1).Div(brain).DType(),
		half.Add(brain).DType(), half.Add(g.Weight("w", replica.Fill(1))).DType(),
	}
	must.Do(t, g.Err())
	same(t, "the types", got, replica.Float16, replica.Float16, replica.BFloat16, replica.Float32, replica.Float32)
}

func TestEmbeddingLooksUpItsWeight(t *testing.T) {
	g := replica.NewGraph()
	g.Output("rows", g.Input("ids", replica.Int32, 2).Embedding("table", 3, 2))
	exe := attached(t, g)
	table := weight(t, exe, "table.weight")
	same(t, "rows", run(t, exe, replica.Arrays{"ids": ints(2, 0)}).Outputs["rows"].Float32, table[4], table[5], table[0], table[1])
}

func TestAShapeErrorGivesTheUsersLine(t *testing.T) {
	g := replica.NewGraph()
	x := g.Input("x", replica.Float32, 2, 3)
	_, _, line, _ := runtime.Caller(0)
	y := x.MatMul(x)
	g.Output("y", y.Linear("later", y.Dim(0)).Mean())
	_, err := replica.Compile(g, replica.DefaultOptions())
	e := failsWith(t, err, "matmul", "[2,3] and [2,3]")
	if want := fmt.Sprint("ops_test.go:", line+1); e.Location != want || e.Class != replica.Plain || fault.KindOf(err) != fault.Input {
		t.Errorf("got %+v, want a plain input error at %s", e, want)
	}
}

func TestMistakesInBuilding(t *testing.T) {
	type T = replica.Tensor
	row := replica.Window{Axes: dims(0), Sizes: dims(1)}
	for want, mistake := range map[string]func(g *replica.Graph, x, n T){
		"shape [4,0] has no elements":   func(g *replica.Graph, _, _ T) { g.Input("z", replica.Float32, 4, 0) },
		"more than 2^40":                func(g *replica.Graph, _, _ T) { g.Input("z", replica.Float32, 1<<32, 1<<32) },
		`unknown element type "int8"`:   func(_ *replica.Graph, x, _ T) { x.Cast("int8") },
		`"x": each tensor needs a name`: func(g *replica.Graph, _, _ T) { g.Weight("x", replica.Fill(0)) },
		"3 values do not fill":          func(g *replica.Graph, _, _ T) { g.Weight("w", replica.Values(1, 2, 3), 2) },
		"only one of Float32 and Int32": func(g *replica.Graph, _, _ T) { g.Constant(replica.Array{Float32: []float32{1}, Int32: []int32{1}}) },
		"another graph":                 func(_ *replica.Graph, x, _ T) { x.Add(replica.NewGraph().Scalar(1)) },
		"[2,3] and [3,2] do not broad":  func(_ *replica.Graph, x, _ T) { x.Add(x.Transpose()) },
		"not floating point":            func(_ *replica.Graph, x, n T) { x.Add(n) },
		"do not fill [4,-1]":            func(_ *replica.Graph, x, _ T) { x.Reshape(4, -1) },
		"[-1,-1]":                       func(_ *replica.Graph, x, _ T) { x.Reshape(-1, -1) },
		"has no axis 2":                 func(_ *replica.Graph, x, _ T) { x.Sum(2) },
		"axis 1 is given twice":         func(_ *replica.Graph, x, _ T) { x.Transpose(1, -1) },
		"may differ only":               func(_ *replica.Graph, x, _ T) { x.Concat(0, x.Transpose()) },
		"2 to 4 is not a range":         func(_ *replica.Graph, x, _ T) { x.Slice(1, 2, 4) },
		"does not stretch":              func(_ *replica.Graph, x, _ T) { x.Broadcast(3) },
		"as many sizes":                 func(_ *replica.Graph, x, n T) { x.DynamicSlice(n, row) },
		"the window is float32[1,3]":    func(_ *replica.Graph, x, n T) { x.DynamicUpdate(n.Slice(0, 0, 1), x, row) },
		"2 heads divide":                func(_ *replica.Graph, x, _ T) { x.Reshape(1, 2, 3).CausalAttention(2) },
		"need int32 labels":             func(_ *replica.Graph, x, n T) { x.Transpose().CrossEntropy(n) },
		"they must be equal":            func(_ *replica.Graph, x, _ T) { x.Sum(0).SquaredError(x) },
		"below 1":                       func(_ *replica.Graph, x, _ T) { x.Dropout(1) },
		"take its Mean":                 func(g *replica.Graph, x, _ T) { g.Minimize(x, sgd(1)) },
		"depends on no weight":          func(g *replica.Graph, x, _ T) { g.Minimize(x.Mean(), sgd(1)) },
		"minimises nothing":             func(g *replica.Graph, x, _ T) { g.OutputGradient("dx", x) },
		"no loss and no outputs":        func(*replica.Graph, T, T) {},
		`"y.0" is a int`:                func(g *replica.Graph, _, _ T) { g.Output("y", []int{1}) },
		"groups of 2 do not divide 1":   func(g *replica.Graph, x, _ T) { g.Output("y", x.CrossReplicaSum(replica.Consecutive(2))) },
	} {
		t.Run(want, func(t *testing.T) {
			g := replica.NewGraph()
			mistake(g, g.Input("x", replica.Float32, 2, 3), g.Input("n", replica.Int32, 2))
			_, err := replica.Compile(g, replica.DefaultOptions())
			failsWith(t, err, want)
		})
	}
}

func TestAnIndexOutOfRangeStopsTheRun(t *testing.T) {
	type T = replica.Tensor
	window := replica.Window{Axes: dims(1), Sizes: dims(2)}
	for want, op := range map[string]func(x, index T) T{
		"row 3, at position 0":   func(x, index T) T { return x.Transpose().Gather(index) },
		"label 3, at position 0": func(x, index T) T { return x.CrossEntropy(index) },
		"size 2 at offset 3":     func(x, index T) T { return x.DynamicSlice(index, window) },
		"axis 1 of [1,3]":        func(x, index T) T { return x.DynamicUpdate(index, x.Slice(1, 0, 2), window) },
	} {
		g := replica.NewGraph()
		g.Output("y", op(g.Zeros(replica.Float32, 1, 3), g.Input("i", replica.Int32, 1)))
		exe := attached(t, g)
		_, err := exe.Run(t.Context(), replica.Arrays{"i": ints(3)})
		failsWith(t, err, want, "ops_test.go:", "replica 0 at step 1")
		_, err = exe.Run(t.Context(), replica.Arrays{"i": ints(-1)})
		failsWith(t, err, "-1")
		run(t, exe, replica.Arrays{"i": ints(1)})
	}
}
