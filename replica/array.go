package replica

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Array is a tensor on the host, in row-major order. One of Float32 and Int32 is set;
// every floating-point type travels as float32.
type Array struct {
	// Shape is always set by the device. In arrays that it is given, it may be left out.
	Shape   []int
	Float32 []float32
	Int32   []int32
}

// hostArray wraps a value's memory.
func hostArray(dtype ir.DType, shape []int, data []float32) Array {
	if dtype == ir.Int32 {
		return Array{Shape: shape, Int32: ops.Ints(data)}
	}
	return Array{Shape: shape, Float32: data}
}

// data returns the elements that a holds for a value: one or more of it, back to back.
// A shape, if given, must end as the value's does; its first axis may run over several batches.
func (a Array) data(v *ir.Value) ([]float32, error) {
	data, field := a.Float32, "Float32"
	if v.DType == ir.Int32 {
		data, field = ops.Floats(a.Int32), "Int32"
	}
	if len(a.Float32)+len(a.Int32) != len(data) {
		return nil, misuse("", "%s is %v, so its array must set only %s", v.Name, v.Type, field)
	}
	if len(data) == 0 {
		return nil, misuse("", "%s: the array, of shape %v, has no elements", v.Name, ir.Shape(a.Shape))
	}
	inner := v.Shape[min(1, len(v.Shape)):]
	if a.Shape != nil && (ir.Shape(a.Shape).Len() != len(data) || !slices.Equal(a.Shape[max(len(a.Shape)-len(inner), 0):], inner)) {
		return nil, misuse("", "%s is %v, and its array has shape %v and %d elements", v.Name, v.Type, ir.Shape(a.Shape), len(data))
	}
	return data, nil
}

// Arrays holds arrays by name. A nested one is named by its path, as in "pair.0".
type Arrays map[string]Array

// Nested turns the dotted names back into maps and slices, with an [Array] at each leaf.
// A level whose keys are 0, 1, 2 and so on becomes a []any, and any other a map[string]any.
func (a Arrays) Nested() any {
	if leaf, ok := a[""]; ok && len(a) == 1 {
		return leaf
	}
	children := map[string]Arrays{}
	for name, array := range a {
		head, rest, _ := strings.Cut(name, ".")
		if children[head] == nil {
			children[head] = Arrays{}
		}
		children[head][rest] = array
	}
	tree := map[string]any{}
	for head, child := range children {
		tree[head] = child.Nested()
	}
	var list []any
	for i := 0; tree[strconv.Itoa(i)] != nil; i++ {
		list = append(list, tree[strconv.Itoa(i)])
	}
	if len(list) > 0 && len(list) == len(tree) {
		return list
	}
	return tree
}

// maxNesting ends the walk of a structure that contains itself.
const maxNesting = 64

// flatten calls visit for each T in a nest of slices and string-keyed maps, with its dotted path.
func flatten[T any](name string, nest any, visit func(name string, leaf T) error) error {
	if leaf, ok := nest.(T); ok {
		return visit(name, leaf)
	}
	if strings.Count(name, ".") > maxNesting {
		return fmt.Errorf("%.40q... is nested more than %d deep", name, maxNesting)
	}
	children := map[string]any{}
	var keys []string
	switch v := reflect.ValueOf(nest); {
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		for i := range v.Len() {
			keys = append(keys, strconv.Itoa(i))
			children[keys[i]] = v.Index(i).Interface()
		}
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for key, child := range v.Seq2() {
			children[key.String()] = child.Interface()
		}
		keys = slices.Sorted(maps.Keys(children))
	default:
		return fmt.Errorf("%q is a %T, not a %T or a map or slice of them", name, nest, *new(T))
	}
	for _, key := range keys {
		if err := flatten(strings.TrimPrefix(name+"."+key, "."), children[key], visit); err != nil {
			return err
		}
	}
	return nil
}
