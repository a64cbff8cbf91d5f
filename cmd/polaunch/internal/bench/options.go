package bench

import (
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
)

// Options say what to measure.
type Options struct {
	Collective string
	Sizes      []int // of the whole buffer, in bytes
	Private    bool  // use ordinary slices, and not the library's allocator
	Calls      uint  // in each timed batch; zero chooses by the size
	JSON       bool
}

const (
	elementSize  = 4
	largestSize  = 64 << 30
	defaultSizes = "1KiB,64KiB,1MiB,16MiB,64MiB"
)

// Names returns the collectives that can be measured.
func Names() []string { return slices.Sorted(maps.Keys(subjects)) }

// Parse checks the command's argument and flags. Empty flags take their defaults.
func Parse(collective, sizes, buffers string, json bool) (Options, error) {
	o := Options{Collective: strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(collective)), JSON: json}
	if _, known := subjects[o.Collective]; !known {
		return o, fault.Inputf("bench: unknown collective %q (valid: %s)%s",
			collective, strings.Join(Names(), ", "), suggest.Hint(collective, Names()))
	}
	switch strings.ToLower(buffers) {
	case "", "shared":
	case "private":
		o.Private = true
	default:
		return o, fault.Inputf("--buffers: %q is neither shared nor private", buffers)
	}
	switch {
	case o.Collective == "barrier" && sizes != "":
		return o, fault.Inputf("--sizes: a barrier has no size")
	case o.Collective == "barrier":
		o.Sizes = []int{0}
		return o, nil
	case sizes == "":
		sizes = defaultSizes
	}
	for word := range strings.SplitSeq(sizes, ",") {
		size, err := humanize.ParseBytes(strings.TrimSpace(word))
		if err != nil || size < elementSize || size > largestSize {
			return o, fault.Inputf("--sizes: %q is not a size from 4 bytes to 64GiB; write a list such as 1024,64KiB,1MiB", word)
		}
		o.Sizes = append(o.Sizes, int(size))
	}
	return o, nil
}
