package random

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// These values are what seeds mean. If they change, so does every user's run.
func TestKnownValues(t *testing.T) {
	s := New(42, Init, 3, 7)
	got := fmt.Sprintf("%#x %v %v %v %v", s.Uint64(0), s.Uniform(1), s.Normal(2), s.Sub(5).Below(0, 1000), s.Permutation(60000).At(9))
	if want := "0xea41dfb77e4379de 0.14319295 1.8213805 905 3810"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEveryPartOfTheKeyMatters(t *testing.T) {
	seen := map[uint64]bool{}
	for key := range uint64(6 * 6 * 6 * 6 * 6) {
		bits := New(key%6, Purpose(key/6%6), key/36%6, key/216%6).Uint64(key / 1296)
		if seen[bits] {
			t.Fatalf("key %d repeats an earlier one's number", key)
		}
		seen[bits] = true
	}
}

// mustBeEven applies a chi-squared test, with a bound of five deviations.
func mustBeEven(t *testing.T, what string, counts []float64) {
	t.Helper()
	var total, chi float64
	for _, c := range counts {
		total += c
	}
	freedom, mean := float64(len(counts)-1), total/float64(len(counts))
	for _, c := range counts {
		chi += (c - mean) * (c - mean) / mean
	}
	if chi > freedom+5*math.Sqrt(2*freedom) {
		t.Errorf("%s: chi-squared is %.0f with %.0f degrees of freedom", what, chi, freedom)
	}
}

func TestNeighboursAreIndependent(t *testing.T) {
	s := New(0, Dropout, 0, 0)
	for what, draw := range map[string]func(i uint64) uint64{
		"elements":   func(i uint64) uint64 { return uint64(16 * s.Uniform(i)) },
		"steps":      func(i uint64) uint64 { return New(0, Dropout, i, 0).Below(0, 16) },
		"substreams": func(i uint64) uint64 { return s.Sub(i).Uint64(i) % 16 },
	} {
		counts := make([]float64, 256)
		for i := range uint64(30000) {
			counts[16*draw(2*i)+draw(2*i+1)]++
		}
		mustBeEven(t, what, counts)
	}
}

func TestFillsFollowTheirDistributions(t *testing.T) {
	s, x := New(1, Init, 0, 0), make([]float32, 50000)
	check := func(what string, cumulative func(float64) float64) {
		counts := make([]float64, 100)
		for _, v := range x {
			counts[min(99, int(100*cumulative(float64(v))))]++
		}
		mustBeEven(t, what, counts)
	}
	s.FillNormal(x, 0, 3, 0.5)
	check("normal", func(v float64) float64 { return math.Erfc((3-v)/0.5/math.Sqrt2) / 2 })
	s.FillUniform(x, 0, -1, 3)
	check("uniform", func(v float64) float64 { return (v + 1) / 4 })

	part := make([]float32, 10)
	if s.FillUniform(part, 77, -1, 3); !slices.Equal(part, x[77:87]) {
		t.Error("a part differs from the whole")
	}
}

func TestPermutationHitsEachValueOnce(t *testing.T) {
	for _, n := range []int{1, 2, 3, 7, 63, 64, 65, 1437, 4096} {
		p, values := New(1, Shuffle, 0, 0).Permutation(n), make([]int, n)
		for i := range values {
			values[i] = p.At(i)
		}
		slices.Sort(values)
		for i, v := range values {
			if v != i {
				t.Fatalf("n = %d: value %d is missing or repeated", n, i)
			}
		}
	}
}

func TestPermutationsAreEven(t *testing.T) {
	for _, n := range []int{3, 20} {
		counts := make([]float64, n*(n-1))
		for epoch := range uint64(20000) {
			p := New(1, Shuffle, epoch, 0).Permutation(n)
			first, second := p.At(0), p.At(1)
			counts[first*(n-1)+(second-first+n)%n-1]++
		}
		mustBeEven(t, fmt.Sprintf("the first two of %d", n), counts)
	}
}
