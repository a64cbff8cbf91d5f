package kernel

// A strip is a few rows of a product, within one run of terms, and stands for count
// such, each below the last. B comes in panels, each of which gives one tile of a strip.
type strip struct {
	a, b, c, bias, d   []float32
	aRow, bRow, cRow   int // the distances between rows
	bPanel             int // the distance between panels
	count, rows, depth int
	accumulate, relu   bool
	then               Combination // never in the Go set
	pairs              bool        // see pairs.go
}

// plainCols is the width of a tile in the Go set.
const plainCols = 4

// run computes one tile of cols columns, a whole number of vectors, for each panel.
func (t *strip) run(s Set, panels, cols int) {
	if s != Go {
		vecStrip(s, t, panels, cols)
		return
	}
	for i, rows := 0, t.count*t.rows; i < rows; i += 2 {
		for panel := range panels {
			// An odd last row is computed twice and stored once.
			upper, lower := t.twoRows(i, min(i+1, rows-1), t.b[panel*t.bPanel:])
			t.store(i, panel*plainCols, &upper)
			if i+1 < rows {
				t.store(i+1, panel*plainCols, &lower)
			}
		}
	}
}

// twoRows keeps eight sums in variables, since Go keeps no array in registers.
func (t *strip) twoRows(i, j int, panel []float32) (upper, lower [plainCols]float32) {
	var u0, u1, u2, u3, l0, l1, l2, l3 float32
	xs, ys, stride := t.a[i*t.aRow:][:t.depth], t.a[j*t.aRow:][:t.depth], t.bRow
	for k, x := range xs {
		y, b := ys[k], (*[plainCols]float32)(panel[k*stride:])
		u0, l0 = mulAdd(x, b[0], u0), mulAdd(y, b[0], l0)
		u1, l1 = mulAdd(x, b[1], u1), mulAdd(y, b[1], l1)
		u2, l2 = mulAdd(x, b[2], u2), mulAdd(y, b[2], l2)
		u3, l3 = mulAdd(x, b[3], u3), mulAdd(y, b[3], l3)
	}
	return [...]float32{u0, u1, u2, u3}, [...]float32{l0, l1, l2, l3}
}

func (t *strip) store(i, left int, sums *[plainCols]float32) {
	c := t.c[i*t.cRow+left:]
	for j, sum := range sums {
		if t.accumulate {
			sum += c[j]
		}
		if t.bias != nil {
			sum += t.bias[left+j]
		}
		if t.relu {
			sum = relu(sum)
		}
		c[j] = sum
	}
}
