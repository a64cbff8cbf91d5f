package kernel

import (
	"math/bits"
	"unsafe"
)

// These functions hand raw pointers to assembly. Those that take matrices rely
// on MatMul and Copy to have checked that each view lies inside its slice.

func vecStrip(s Set, t *strip, panels, cols int) {
	lanes, _ := s.tileShape()
	routines := tiles[s][t.rows-1]
	if t.pairs {
		routines = pairTiles[t.rows-1]
	}
	routines[cols/lanes-1](&t.a[0], &t.b[0], &t.c[0], unsafe.SliceData(t.bias), unsafe.SliceData(t.d),
		t.aRow, t.bRow, t.bPanel, t.cRow, t.depth, t.count, panels, t.accumulate, t.relu, t.then == PlusD, t.then == TimesD)
}

// vecPack packs the upper left of b, in whole panels. It returns that part's shape,
// and whether it is free of NaNs and infinities.
func vecPack(s Set, dst []float32, dstPanel int, b *Matrix) (rows, cols int, finite bool) {
	_, width := s.tileShape()
	rows, panels, stride, transposed := b.Rows, b.Cols/width, b.RowStride, 0
	if b.ColStride != 1 {
		rows, stride, transposed = rows&^3, b.ColStride, 1
	}
	if s == Go || rows == 0 || panels == 0 {
		return 0, 0, true
	}
	return rows, panels * width, packs[s][transposed](&dst[0], &b.Data[0], dstPanel, stride, rows, panels) == 0
}

var packs = [...][2]func(dst, src *float32, dstPanel, stride, rows, panels int) uint32{
	AVX2:   {packAVX2, packTransposedAVX2},
	AVX512: {packAVX512, packTransposedAVX512},
}

// vecCopyRows copies a row-major src whose rows are short and of whole groups.
func vecCopyRows(s Set, dst, src *Matrix) {
	routine := [...]func(dst, src *float32, dstRow, srcRow, rows, n int){AVX2: copyRowsAVX2, AVX512: copyRowsAVX512}[s]
	for top, step := 0, longestCall/dst.Cols; top < dst.Rows; top += step {
		routine(&dst.Data[top*dst.RowStride], &src.Data[top*src.RowStride], dst.RowStride, src.RowStride, min(step, dst.Rows-top), dst.Cols)
	}
}

// vecTranspose copies the upper left of a column-major src, and returns its shape.
func vecTranspose(s Set, dst, src Matrix) (rows, cols int) {
	if s == Go {
		return 0, 0
	}
	rows, cols = dst.Rows&^3, dst.Cols&^7
	const band = 256 // rows whose cache lines stay at hand until they are full
	for top := 0; top < rows; top += band {
		for left := 0; left < cols; left += 8 {
			transposeAVX2(&dst.Data[top*dst.RowStride+left], &src.Data[left*src.ColStride+top],
				dst.RowStride, src.ColStride, min(band, rows-top))
		}
	}
	return rows, cols
}

// vecTree is Tree's sum over the whole groups, for up to mostSources sources.
func vecTree(s Set, dsts, srcs [][]float32, divisor float32) (done int) {
	n := len(dsts[0]) &^ (group - 1)
	if s == Go || n == 0 || len(srcs) > mostSources {
		return 0
	}
	for _, dst := range dsts {
		_ = dst[n-1]
	}
	for _, src := range srcs {
		_ = src[n-1]
	}
	for lo := 0; lo < n; lo += longestCall {
		treeCall(s, dsts, srcs, lo, min(longestCall, n-lo), divisor)
	}
	return n
}

func vecBand(s Set, t *band, panels int) {
	bands[s][panels-1](&t.terms[0], &t.b[0], &t.c.Data[0], &t.partials[0], unsafe.SliceData(t.bias), &t.masks[0],
		t.c.RowStride, len(t.masks), t.first, t.last, t.accumulate, t.relu, t.stream)
}

// vecPair joins the neighbouring columns of src, or its rows, into a row-major dst. See pairingSignature in gen.
func vecPair(dst, src Matrix, columns bool) uint32 {
	routine := pairRowsAVX512
	if columns {
		routine = pairColumnsAVX512
	}
	return routine(&dst.Data[0], &src.Data[0], dst.RowStride, src.RowStride, dst.Rows, dst.Cols)
}

func vecBatch(s Set, p *BatchProduct) {
	var rows, cols int
	for left := 0; left < p.C.Cols; left += cols {
		cols = evenStep(p.C.Cols-left, len(batchTiles[s])*group, group)
		byRows := batchTiles[s][cols/group-1]
		var bias *float32
		if p.Bias != nil {
			bias = &p.Bias[left]
		}
		for top := 0; top < p.C.Rows; top += rows {
			if rows = len(byRows); p.C.Rows-top < 5*rows {
				rows = evenStep(p.C.Rows-top, rows, 1)
			}
			byRows[rows-1](&p.A.Data[top*p.A.RowStride], &p.B.Data[left], &p.C.Data[top*p.C.RowStride+left], bias, &p.Pairs[0].A, len(p.Pairs),
				p.A.Cols, p.AUnit, p.BUnit, p.A.RowStride, p.A.ColStride, p.B.RowStride, p.C.RowStride, p.Accumulate)
		}
	}
}

// vecCompact lists and marks the nonzeros of a, whose rows are whole vectors.
func vecCompact(s Set, terms []float32, masks []uint64, a Matrix) {
	_, _ = terms[a.Rows*a.Cols-1], masks[a.Rows-1]
	compact := compactAVX2
	if s == AVX512 {
		compact = compactAVX512
	}
	compact(&terms[0], &masks[0], &a.Data[0], &bitOrders, a.RowStride, a.Rows, a.Cols)
}

// bitOrders has, for each byte, the indexes of its set bits.
var bitOrders = func() (orders [256][8]uint8) {
	for b := range orders {
		for n, rest := 0, uint8(b); rest != 0; n, rest = n+1, rest&(rest-1) {
			orders[b][n] = uint8(bits.TrailingZeros8(rest))
		}
	}
	return orders
}()
