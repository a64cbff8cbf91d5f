package expr

import (
	"iter"
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica"
)

// Constant makes a value whose i'th element, in row-major order, is element(i). A float64 holds any size or index exactly.
func (b *Builder) Constant(t Type, shape []int, element func(i int) float64) *Value {
	data := b.room(shape)
	for i := range data {
		data[i] = element(i)
	}
	return b.constant(t, shape, shape, data)
}

// Number makes a scalar.
func (b *Builder) Number(t Type, x float64) *Value { return b.constant(t, nil, nil, []float64{x}) }

// Like makes a scalar of v's type.
func (v *Value) Like(x float64) *Value { return v.b.Number(v.Type, x) }

// List makes a vector of integers.
func (b *Builder) List(numbers []int) *Value {
	return b.Constant(Int, []int{len(numbers)}, func(i int) float64 { return float64(numbers[i]) })
}

func (b *Builder) spend(work int) {
	b.folded += work
	Require(b.folded <= maxFolded, "the constants that the graph computes have more than 2^27 elements")
}

func (b *Builder) room(shape []int) []float64 {
	b.spend(Elements(shape))
	return make([]float64, Elements(shape))
}

// constant takes over data, of the stored shape, rounds it to the type, and drops what repeats.
func (b *Builder) constant(t Type, shape, stored []int, data []float64) *Value {
	for i, x := range data {
		switch {
		case t == Float:
			data[i] = float64(float32(x))
		case t == Int:
			data[i] = math.Trunc(x) + 0
		case x != 0:
			data[i] = 1
		}
	}
	v := &Value{Type: t, Shape: shape, b: b, at: b.At, op: "constant", data: data, stored: stored}
	if v.Len() == 0 {
		v.data, v.stored = nil, shape
	}
	for axis := range v.stored {
		if len(v.data) > 1 && v.stored[axis] > 1 && v.repeats(axis) {
			v.stored, v.data = with(v.stored, axis, 1), v.collect(with(v.stored, axis, 1), v.strides(), 0)
		}
	}
	return v
}

func (v *Value) repeats(axis int) bool {
	step := v.strides()[axis]
	for i, x := range v.data {
		if i/step%v.stored[axis] > 0 && math.Float64bits(x) != math.Float64bits(v.data[i-step]) {
			return false
		}
	}
	return true
}

// IsConstant reports whether v is a constant.
func (v *Value) IsConstant() bool { return v.op == "constant" }

// Uniform returns the one number that all of a constant's elements are.
func (v *Value) Uniform() (float64, bool) {
	if len(v.data) != 1 {
		return 0, false
	}
	return v.data[0], true
}

// is reports whether v is a constant of the number x, to the few digits with which exporters write such things as √2.
func (v *Value) is(x float64) bool {
	got, ok := v.Uniform()
	return ok && near(got, x)
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-5*math.Abs(want) }

// Numbers returns all of a constant's elements.
func (v *Value) Numbers() []float64 {
	Require(v.IsConstant(), "needs a constant, and %v depends on the input or a weight", v)
	return v.collect(v.Shape, v.strides(), 0)
}

// Ints is [Value.Numbers] for integers. The huge ones that mean "to the end" stay huge, and safe to add.
func (v *Value) Ints() []int {
	numbers := v.Numbers()
	ints := make([]int, len(numbers))
	for i, x := range numbers {
		Require(v.Type != Float && !math.IsNaN(x), "needs integers, not %v", v)
		ints[i] = int(max(min(x, 1<<60), -1<<60))
	}
	return ints
}

// strides gives the distances in a constant's data, which are 0 along an axis that repeats.
func (v *Value) strides() []int {
	strides, step := make([]int, len(v.stored)), 1
	for axis, extent := range slices.Backward(v.stored) {
		if extent > 1 {
			strides[axis], step = step, step*extent
		}
	}
	return strides
}

// offsets yields each element's number in a tensor of the given shape, and its place in a view with the given strides.
func offsets(shape, strides []int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		index, offset, n := make([]int, len(shape)), 0, Elements(shape)
		for i := 0; i < n && yield(i, offset); i++ {
			for axis := len(shape) - 1; axis >= 0; axis-- {
				if index[axis], offset = index[axis]+1, offset+strides[axis]; index[axis] < shape[axis] {
					break
				}
				index[axis], offset = 0, offset-shape[axis]*strides[axis]
			}
		}
	}
}

func (v *Value) collect(shape, strides []int, start int) []float64 {
	data := v.b.room(shape)
	for i, offset := range offsets(shape, strides) {
		data[i] = v.data[start+offset]
	}
	return data
}

// view returns the constant whose elements lie in v's data at the given strides.
func (v *Value) view(shape, strides []int, start int) *Value {
	stored := slices.Clone(shape)
	for axis, stride := range strides {
		if stride == 0 && Elements(shape) > 0 {
			stored[axis] = 1
		}
	}
	return v.b.constant(v.Type, shape, stored, v.collect(stored, strides, start))
}

// compact returns the smallest value that broadcasts to v.
func (v *Value) compact() *Value {
	switch {
	case v.op == "expand":
		return v.in[0]
	case v.IsConstant():
		small := *v
		small.Shape = v.stored
		return &small
	}
	return v
}

func (v *Value) emitConstant(g *replica.Graph) placed {
	a := replica.Array{Shape: append([]int{}, v.stored...)}
	for _, x := range v.data {
		if v.Type == Float {
			a.Float32 = append(a.Float32, float32(x))
		} else {
			a.Int32 = append(a.Int32, int32(max(min(x, math.MaxInt32), math.MinInt32)))
		}
	}
	return inOrder(g.Constant(a).Broadcast(v.Shape...), 1, v.Shape)
}
