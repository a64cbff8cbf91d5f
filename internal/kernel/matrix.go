package kernel

// A Matrix is a view of a slice: element (i, j) is Data[i*RowStride + j*ColStride].
// Views come from [Dense], [Matrix.T] and [Matrix.Slice], so one stride is 1.
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int
}

// Dense views data as a row-major matrix.
func Dense(data []float32, rows, cols int) Matrix {
	return Matrix{data[:rows*cols], rows, cols, cols, 1}
}

// T returns the transposed view.
func (m Matrix) T() Matrix {
	return Matrix{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride}
}

// Slice returns the view of rows [top, bottom) and columns [left, right).
func (m Matrix) Slice(top, bottom, left, right int) Matrix {
	start := min(top*m.RowStride+left*m.ColStride, len(m.Data))
	return Matrix{m.Data[start:], bottom - top, right - left, m.RowStride, m.ColStride}
}

// Row returns row i of a matrix whose ColStride is 1.
func (m Matrix) Row(i int) []float32 {
	return m.Data[i*m.RowStride:][:m.Cols]
}

// valid reports whether assembly may trust the view.
func (m Matrix) valid() bool {
	if m.Rows <= 0 || m.Cols <= 0 {
		return m.Rows >= 0 && m.Cols >= 0
	}
	return min(m.RowStride, m.ColStride) == 1 && (m.Rows-1)*m.RowStride+(m.Cols-1)*m.ColStride < len(m.Data)
}

// Copy sets dst, whose ColStride must be 1, to a view of the same shape. With a
// transposed view it transposes. The two must not overlap.
func (s Set) Copy(dst, src Matrix) {
	if dst.Rows != src.Rows || dst.Cols != src.Cols || dst.ColStride != 1 || !dst.valid() || !src.valid() {
		panic("kernel: copy between matrices that do not fit")
	}
	if src.ColStride == 1 && dst.Cols > 0 && s.takesRows(dst.Cols) {
		vecCopyRows(s, &dst, &src)
		return
	}
	if src.ColStride == 1 {
		for i := range dst.Rows {
			copy(dst.Row(i), src.Row(i))
		}
		return
	}
	rows, cols := vecTranspose(s, dst, src)
	copyElements(dst, src, rows, 0, cols)
	copyElements(dst, src, 0, cols, dst.Cols)
}

// copyElements copies columns [left, right) from row top down.
func copyElements(dst, src Matrix, top, left, right int) {
	for j := left; j < right; j++ {
		for i := top; i < dst.Rows; i++ {
			dst.Data[i*dst.RowStride+j] = src.Data[i*src.RowStride+j*src.ColStride]
		}
	}
}
