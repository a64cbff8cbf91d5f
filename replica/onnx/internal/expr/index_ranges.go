package expr

import (
	"math"
	"slices"
)

// Range holds the indexes from Low up to, but without, High.
type Range struct{ Low, High int }

// IndexRanges returns for each element of a sample of the input what it must lie in, since the tables that it
// indexes as it stands have no other rows. It is nil if there is no such table.
func (b *Builder) IndexRanges(input, output *Value) (ranges []Range) {
	needed, sample := b.needed(output), Elements(input.Shape[1:])
	for _, v := range b.values {
		if !needed[v] || v.op != "gather" {
			continue
		}
		indexes, r := v.in[1], Range{0, v.in[0].Shape[v.axes[0]]}
		if indexes.op == "wrap" {
			indexes, r.Low = indexes.in[2], -r.High
		}
		places := indexes.placesIn(input)
		if places == nil {
			continue
		} else if ranges == nil {
			ranges = slices.Repeat([]Range{{math.MinInt, math.MaxInt}}, sample)
		}
		for _, at := range places.Ints() {
			ranges[at%sample] = Range{max(ranges[at%sample].Low, r.Low), min(ranges[at%sample].High, r.High)}
		}
	}
	return ranges
}

// placesIn returns where in the input each element of v comes from, or nil if v is more than a part of it.
func (v *Value) placesIn(input *Value) (places *Value) {
	if v == input {
		return v.b.Constant(Int, v.Shape, func(i int) float64 { return float64(i) })
	} else if slices.Contains([]string{"cast", "reshape", "slice", "transpose"}, v.op) {
		places = v.in[0].placesIn(input)
	}
	switch {
	case places == nil:
		return nil
	case v.op == "slice":
		return places.Slice(v.axes[0], v.axes[1], v.Shape[v.axes[0]], 1)
	case v.op == "transpose":
		return places.Transpose(v.axes...)
	}
	return places.Reshape(v.Shape...)
}
