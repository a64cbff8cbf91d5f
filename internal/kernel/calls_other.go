//go:build !amd64

package kernel

func vecStrip(s Set, _ *strip, _, _ int) { panic("kernel: this CPU does not run " + s.String()) }

func vecPack(Set, []float32, int, Matrix) (done int) { return 0 }

func vecTranspose(Set, Matrix, Matrix) (rows, cols int) { return 0, 0 }

func vecTree(Set, [][]float32, [][]float32, float32) (done int) { return 0 }

func vecBand(s Set, _ *band, _ int) { panic("kernel: this CPU does not run " + s.String()) }

func vecNonzeros([]uint64, Matrix) (done int) { return 0 }
