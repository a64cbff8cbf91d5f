package arith

import (
	"math"
	"testing"

	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/kernel"
)

// The collective package holds every type and reduction to an oracle. These are
// the values that its random inputs do not reach.
func TestEdgeValues(t *testing.T) {
	var r Reducer
	b := []byte{255}
	if r.Reduce(Job{kernel.OpSum, 256, Byte, Byte}, [][]byte{b}, [][]byte{b}); b[0] != 0 {
		t.Errorf("255/256 is %d", b[0])
	}
	x, y := make([]byte, 8), make([]byte, 8)
	cast.Slice[int64](x)[0], cast.Slice[int64](y)[0] = -4, -3
	if r.Reduce(Job{kernel.OpSum, 2, Int64, Int64}, [][]byte{x}, [][]byte{x, y}); cast.Slice[int64](x)[0] != -3 {
		t.Errorf("the mean of -4 and -3 is %d", cast.Slice[int64](x)[0])
	}
	for _, op := range []kernel.Op{kernel.OpMin, kernel.OpMax} {
		cast.Slice[float64](x)[0], cast.Slice[float64](y)[0] = 1, math.NaN()
		if r.Reduce(Job{op, 1, Float64, Float64}, [][]byte{x}, [][]byte{x, y, x}); !math.IsNaN(cast.Slice[float64](x)[0]) {
			t.Errorf("op %d lost a NaN", op)
		}
	}
}
