package kernel

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// eachSet runs a test for every set, and skips those that this CPU lacks.
func eachSet(t *testing.T, test func(t *testing.T, s Set)) {
	t.Helper()
	for s := Go; s <= AVX512; s++ {
		t.Run(s.String(), func(t *testing.T) {
			if s > Best() {
				t.Skip("this CPU lacks the set; scripts/test-emulated runs it")
			}
			test(t, s)
		})
	}
}

// A fence is memory that ends at an inaccessible page, so that assembly which
// reads or writes past a slice crashes.
type fence []float32

func newFence(t *testing.T, floats int) fence {
	t.Helper()
	page := os.Getpagesize()
	size := ceilDiv(4*floats, page) * page
	memory, err := unix.Mmap(-1, 0, size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[size:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[0])), size/4)
}

// hold returns a copy of x that ends at the fence.
func (f fence) hold(x []float32) []float32 {
	held := f[len(f)-len(x):]
	copy(held, x)
	return held
}

var (
	inf = float32(math.Inf(1))
	nan = float32(math.NaN())

	oddities = []float32{
		0, withSign(0, -1), 1, -1, inf, -inf, nan, math.Float32frombits(0xffffffff), math.Float32frombits(0x7f800001),
		math.MaxFloat32, -math.MaxFloat32, 0x1p-126, 0x1p-149, -0x1p-130, 0x1p-100, 0x1p-101,
		65504, 65519, 65520, -65536, 0x1p-14, 0x1p-24, 0x1p-25, 0x3p-25, 0.625, 88.7, 88.8, -86.5, -86.6, -64, -65,
	}
)

// numbers returns n seeded values in (-4, 4), the same on every architecture.
func numbers(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.Int32()-1<<30) * 0x1p-28
	}
	return x
}

// oddNumbers is numbers with special values and all magnitudes mixed in.
func oddNumbers(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(uint64(n), seed))
	x := numbers(seed, n)
	for i := range x {
		switch r.Uint64() % 4 {
		case 0:
			x[i] = oddities[r.Uint64()%uint64(len(oddities))]
		case 1:
			x[i] = math.Float32frombits(r.Uint32())
		}
	}
	return x
}

// canonical returns x's bits, with one pattern for all NaNs.
func canonical(x float32) uint32 {
	if math.IsNaN(float64(x)) {
		return 0x7fc00000
	}
	return math.Float32bits(x)
}

func sameBits(t *testing.T, what any, got, want []float32) {
	t.Helper()
	for i := range want {
		if canonical(got[i]) != canonical(want[i]) {
			t.Fatalf("%v: element %d of %d is %g (%#x), want %g (%#x)",
				what, i, len(want), got[i], canonical(got[i]), want[i], canonical(want[i]))
		}
	}
}

// within checks got against an absolute tolerance plus a relative one.
func within(t *testing.T, what any, got float32, want, absolute, relative float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= absolute+relative*math.Abs(want)) {
		t.Fatalf("%v: got %.9g, want %.9g", what, got, want)
	}
}
