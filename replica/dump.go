package replica

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/atomicfile"
	"github.com/polaunch/polaunch/internal/suggest"
)

// Dump writes the tensors of chosen ops and steps to safetensors files, one for each step and replica.
type Dump struct {
	// Path is the folder. Without it nothing is dumped.
	Path string `yaml:"path,omitempty"`
	// Steps counts from 0, as in "0|3-5|10". Empty is every step.
	Steps string `yaml:"steps,omitempty"`
	// Mode is input, output (the default) or all.
	Mode string `yaml:"mode,omitempty"`
	// Ops lists op names, layer names and op types. Empty is every op.
	Ops []string `yaml:"ops,omitempty,flow"`
}

func (d Dump) check() error {
	if d.Path == "" && (d.Steps != "" || d.Mode != "" || len(d.Ops) > 0) {
		return fmt.Errorf("dump: needs a path to write to")
	}
	_, err := d.stepRanges()
	return cmp.Or(err, suggest.Key("dump.mode", cmp.Or(d.Mode, "output"), "input", "output", "all"))
}

// Includes reports whether a step, counted from 0, is dumped.
func (d Dump) Includes(step int) bool {
	ranges, err := d.stepRanges()
	return d.Path != "" && err == nil && (ranges == nil || slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= step && step <= r[1] }))
}

// stepRanges parses Steps into first and last steps.
func (d Dump) stepRanges() ([][2]int, error) {
	if d.Steps == "" {
		return nil, nil
	}
	var ranges [][2]int
	for part := range strings.SplitSeq(d.Steps, "|") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(strings.TrimSpace(from))
		last, err2 := strconv.Atoi(strings.TrimSpace(to))
		if err1 != nil || err2 != nil || last < first {
			return nil, fmt.Errorf("dump.steps: %q is not a step or a rising range, as in 0|3-5|10", part)
		}
		ranges = append(ranges, [2]int{first, last})
	}
	return ranges, nil
}

// writer returns what stores the dump's files on a device, or nil if nothing is dumped.
func (d Dump) writer(on Device) func(name string, fill func(io.Writer) error) error {
	switch {
	case d.Path == "":
		return nil
	case on.WriteDump != nil:
		return on.WriteDump
	}
	return func(name string, fill func(io.Writer) error) error {
		path := filepath.Join(d.Path, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return atomicfile.Write(path, fill)
	}
}
