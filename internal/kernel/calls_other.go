//go:build !amd64

package kernel

func vecStrip(s Set, _ *strip, _, _ int) { panic("kernel: this CPU does not run " + s.String()) }

func vecPack(Set, []float32, int, *Matrix) (rows, cols int, finite bool) { return 0, 0, true }

func vecCopyRows(s Set, _, _ *Matrix) { panic("kernel: this CPU does not run " + s.String()) }

func vecTranspose(Set, Matrix, Matrix) (rows, cols int) { return 0, 0 }

func vecTree(Set, [][]float32, [][]float32, float32) (done int) { return 0 }

func vecBand(s Set, _ *band, _ int) { panic("kernel: this CPU does not run " + s.String()) }

func vecCompact(Set, []float32, []uint64, Matrix) { panic("kernel: this CPU has no sparse products") }

func vecBatch(s Set, _ *BatchProduct) { panic("kernel: this CPU does not run " + s.String()) }

func vecPair(Matrix, Matrix, bool) uint32 { panic("kernel: this CPU has no bfloat16 products") }
