package replica_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/replica"
)

const slabs, slabRows, slabColumns = 32, 128, 1024

func halves(seed uint64, n int) []float32 {
	values := uniform(seed, n, 0, 1)
	for i, v := range values {
		values[i] = float16.Fromfloat32(v).Float32()
	}
	return values
}

func oneRow() replica.Window { return replica.Window{Axes: dims(0), Sizes: dims(1), NoOverlap: true} }

func TestDynamicSlicesEqualTheRows(t *testing.T) {
	g := replica.NewGraph()
	data := g.Input("data", replica.Float16, slabs, slabRows, slabColumns)
	values := halves(1, elements(data.Shape()))
	inputs := replica.Arrays{"data": floats(values...)}
	for i := range slabs {
		name := fmt.Sprint("index", i)
		inputs[name] = ints(int32(i))
		g.Output(fmt.Sprint(i), data.DynamicSlice(g.Input(name, replica.Int32, 1), oneRow()))
	}
	outputs := run(t, attached(t, g, "tiles_per_ipu: 32"), inputs).Outputs
	for i := range slabs {
		got := outputs[fmt.Sprint(i)]
		same(t, "the shape", got.Shape, 1, 1, 1, 1, slabRows, slabColumns)
		if !slices.Equal(got.Float32, values[i*slabRows*slabColumns:][:slabRows*slabColumns]) {
			t.Errorf("slice %d differs from its row", i)
		}
	}
}

func TestDynamicUpdatesAssembleAProduct(t *testing.T) {
	g := replica.NewGraph()
	data := g.Input("data", replica.Float16, slabs, slabRows, slabColumns)
	left := g.Input("left", replica.Float16, 1, slabRows, slabRows)
	result := g.Uninitialized(replica.Float16, data.Shape()...)
	for i := range slabs {
		index := g.Constant(ints(int32(i)))
		result = result.DynamicUpdate(index, left.MatMul(data.DynamicSlice(index, oneRow())), oneRow())
	}
	g.Output("result", result)
	x, w := halves(1, elements(data.Shape())), halves(2, elements(left.Shape()))
	exe := attached(t, g, "tiles_per_ipu: 64, outlining: true, outline_threshold: 0")
	got := run(t, exe, replica.Arrays{"data": floats(x...), "left": floats(w...)}).Outputs["result"].Float32

	stride := 1
	if race.Enabled {
		stride = 61
	}
	for row := 0; row < slabs*slabRows; row += stride {
		var want [slabColumns]float64
		for k, factor := range w[row%slabRows*slabRows:][:slabRows] {
			for column, v := range x[(row/slabRows*slabRows+k)*slabColumns:][:slabColumns] {
				want[column] += float64(factor) * float64(v)
			}
		}
		for column, v := range got[row*slabColumns:][:slabColumns] {
			if !near(float64(v), want[column], 1e-2) {
				t.Fatalf("row %d, column %d is %v, want %v", row, column, v, want[column])
			}
		}
	}
}

// The windows here do overlap, which shows what each gradient does with the promise.
func TestNoOverlapChangesOnlyGradients(t *testing.T) {
	for noOverlap, want := range map[bool]map[string][]float32{
		false: {"sliced": {1, 2, 1}, "updated": {0, 0, 1}, "window": {1, 1}},
		true:  {"sliced": {1, 1, 1}, "updated": {1, 1, 1}, "window": {1, 1}},
	} {
		g := replica.NewGraph()
		w := replica.Window{Axes: dims(0), Sizes: dims(2), NoOverlap: noOverlap}
		zero, one := g.Constant(ints(0)), g.Constant(ints(1))
		x := map[string]replica.Tensor{}
		for name, gradient := range want {
			x[name] = g.Weight(name, replica.Fill(1), len(gradient))
			g.OutputGradient(name, x[name])
		}
		slices := x["sliced"].DynamicSlice(zero, w).Add(x["sliced"].DynamicSlice(one, w))
		g.Minimize(slices.Sum().Add(x["updated"].DynamicUpdate(zero, x["window"], w).Sum()), sgd(1))
		results := run(t, attached(t, g), nil)
		same(t, "the loss", results.Loss, 7)
		for name, gradient := range want {
			same(t, fmt.Sprintf("with NoOverlap %v, %s", noOverlap, name), results.Outputs[name].Float32, gradient...)
		}
	}
}
