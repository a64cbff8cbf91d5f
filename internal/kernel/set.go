package kernel

import (
	"fmt"
	"strings"

	"golang.org/x/sys/cpu"
)

// A Set is one implementation of all the kernels. Sets are ordered: a CPU that
// runs one runs all below it, so the best that several hosts share is the
// minimum of their [Best].
type Set uint8

// The kernel sets, from the most portable to the fastest.
const (
	Go Set = iota
	AVX2
	AVX512
)

// Best returns the fastest set that this CPU runs.
func Best() Set {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI1 || !x.HasPOPCNT: // every CPU with these has F16C too
		return Go
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return AVX512
	default:
		return AVX2
	}
}

// Available returns the sets that this CPU runs, the fastest last.
func Available() []Set {
	return []Set{Go, AVX2, AVX512}[:Best()+1]
}

// Parse returns the set with the given name, whether or not this CPU runs it.
// Calling a kernel of a set that it does not run kills the process.
func Parse(name string) (Set, error) {
	for s := Go; s <= AVX512; s++ {
		if strings.EqualFold(name, s.String()) {
			return s, nil
		}
	}
	return Go, fmt.Errorf("unknown kernel set %q: use avx512, avx2 or go", name)
}

// Choose returns the set with the given name, if this CPU runs it. The empty
// name is [Best].
func Choose(name string) (Set, error) {
	if name == "" {
		return Best(), nil
	}
	s, err := Parse(name)
	if err == nil && s > Best() {
		return Go, fmt.Errorf("this CPU cannot run the %s kernels", s)
	}
	return s, err
}

func (s Set) String() string {
	switch s {
	case Go:
		return "go"
	case AVX2:
		return "avx2"
	case AVX512:
		return "avx512"
	}
	return fmt.Sprintf("Set(%d)", uint8(s))
}

// MarshalText returns the set's name.
func (s Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is [Parse].
func (s *Set) UnmarshalText(name []byte) (err error) {
	*s, err = Parse(string(name))
	return err
}
