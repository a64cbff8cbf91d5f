package inspect

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
)

func (p printer) checkpoint(dir string) error {
	m, err := checkpoint.Inspect(dir)
	if err != nil {
		return err
	}
	p.row("checkpoint", dir)
	p.row("state", fmt.Sprintf("verified: %s in %s", checkpointSize(m), plural.Count(len(m.Parts), "part")))
	p.row("step", m.Step)
	p.row("loss", number(m.Loss))
	p.row("replicas", m.Replicas)
	p.field("data", m.Data)
	p.field("kernels", m.Kernels)
	p.field("version", m.Release)
	p.row("format", m.Format)

	shapes := map[string]any{}
	for _, weight := range m.Weights {
		shapes[weight.Name] = weight.Shape
	}
	elements, pieces := map[string]int{}, map[string]int{}
	for _, part := range m.Parts {
		for _, piece := range part.Pieces {
			elements[piece.Name] += piece.To - piece.From
			pieces[piece.Name]++
		}
	}
	p.heading("tensor", "shape", "elements", "pieces")
	for _, name := range slices.Sorted(maps.Keys(elements)) {
		shape, isWeight := shapes[name]
		if !isWeight {
			shape = "-"
		}
		p.row(name, shape, humanize.Comma(int64(elements[name])), pieces[name])
	}
	return nil
}

func checkpointSize(m *checkpoint.Manifest) string {
	var size int64
	for _, part := range m.Parts {
		size += part.Bytes
	}
	return humanize.IBytes(uint64(size))
}

func (p printer) tensorFile(path string) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	p.row("file", path)
	for _, key := range slices.Sorted(maps.Keys(file.Metadata)) {
		p.row(key, abridge(file.Metadata[key]))
	}
	p.heading("tensor", "type", "shape", "min", "mean", "max", "not finite")
	chunk := make([]byte, 1<<20)
	for _, entry := range file.Tensors {
		v, err := summarize(entry.Info, file.Section(entry), chunk)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if v.finite == 0 {
			p.row(entry.Name, entry.DType, entry.Shape, "-", "-", "-", entry.Len())
			continue
		}
		p.row(entry.Name, entry.DType, entry.Shape, number(v.low), number(v.sum/float64(v.finite)), number(v.high), entry.Len()-v.finite)
	}
	return nil
}

// abridge quotes a value of a file's metadata, and says so if it shows only the start.
func abridge(text string) string {
	const longest = 200
	quoted := fmt.Sprintf("%.*q", longest, text)
	if n := utf8.RuneCountInString(text); n > longest {
		return fmt.Sprintf("%s... (%s characters in all)", quoted, humanize.Comma(int64(n)))
	}
	return quoted
}

// statistics sums up a tensor's finite elements.
type statistics struct {
	finite         int
	low, high, sum float64
}

func summarize(info safetensors.Info, r io.Reader, chunk []byte) (statistics, error) {
	v := statistics{low: math.Inf(1), high: math.Inf(-1)}
	tensor := safetensors.Tensor{Info: info, Data: chunk}
	for {
		n, err := io.ReadFull(r, chunk)
		for i := range n / info.DType.Size() {
			if x := tensor.At(i); !math.IsNaN(x) && !math.IsInf(x, 0) {
				v = statistics{v.finite + 1, min(v.low, x), max(v.high, x), v.sum + x}
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return v, nil
		}
		if err != nil {
			return v, err
		}
	}
}
