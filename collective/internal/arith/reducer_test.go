package arith

import (
	"math"
	"testing"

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
	View[int64](x)[0], View[int64](y)[0] = -4, -3
	if r.Reduce(Job{kernel.OpSum, 2, Int64, Int64}, [][]byte{x}, [][]byte{x, y}); View[int64](x)[0] != -3 {
		t.Errorf("the mean of -4 and -3 is %d", View[int64](x)[0])
	}
	for _, op := range []kernel.Op{kernel.OpMin, kernel.OpMax} {
		View[float64](x)[0], View[float64](y)[0] = 1, math.NaN()
		if r.Reduce(Job{op, 1, Float64, Float64}, [][]byte{x}, [][]byte{x, y, x}); !math.IsNaN(View[float64](x)[0]) {
			t.Errorf("op %d lost a NaN", op)
		}
	}
}
