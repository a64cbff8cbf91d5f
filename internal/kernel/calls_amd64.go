package kernel

import "unsafe"

// These functions hand raw pointers to assembly. Those that take matrices rely
// on MatMul and Copy to have checked that each view lies inside its slice.

func vecStrip(s Set, t *strip, panels, cols int) {
	lanes, _ := s.tileShape()
	tiles[s][t.rows-1][cols/lanes-1](&t.a[0], &t.b[0], &t.c[0], unsafe.SliceData(t.bias),
		t.aRow, t.bRow, t.bPanel, t.cRow, t.depth, panels, t.accumulate, t.relu)
}

// vecPack packs the whole panels of a row-major b, and returns their columns.
func vecPack(s Set, dst []float32, dstPanel int, b Matrix) (done int) {
	_, width := s.tileShape()
	panels := b.Cols / width
	switch {
	case s == Go || b.ColStride != 1 || panels == 0:
		return 0
	case s == AVX2:
		packAVX2(&dst[0], &b.Data[0], dstPanel, b.RowStride, b.Rows, panels)
	default:
		packAVX512(&dst[0], &b.Data[0], dstPanel, b.RowStride, b.Rows, panels)
	}
	return panels * width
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
	bands[s][panels-1](&t.a.Data[0], &t.b[0], &t.c.Data[0], &t.partials[0], unsafe.SliceData(t.bias), &t.masks[0],
		t.a.RowStride, t.c.RowStride, len(t.masks), t.first, t.last, t.accumulate, t.relu, t.stream)
}

// vecNonzeros marks the nonzeros among a's first columns, and returns how many those are.
func vecNonzeros(masks []uint64, a Matrix) (done int) {
	if a.Cols >= 8 {
		nonzerosAVX2(&masks[:a.Rows][0], &a.Data[0], a.RowStride, a.Rows, a.Cols/8)
	}
	return a.Cols &^ 7
}
