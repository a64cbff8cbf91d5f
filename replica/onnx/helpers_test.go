package onnx_test

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/polaunch/polaunch/internal/cast"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/onnx"
)

// A writer of ONNX's messages. Each function returns a field of the message that holds it.

func nested(number protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(fields...))
}

func texts(number protowire.Number, values ...string) (fields []byte) {
	for _, v := range values {
		fields = append(fields, nested(number, []byte(v))...)
	}
	return fields
}

func integers(number protowire.Number, values ...int) (fields []byte) {
	for _, v := range values {
		fields = protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), uint64(v))
	}
	return fields
}

// model has the input x, with a dynamic batch of samples of the given shape, and the output y.
func model(sample []int, graph ...[]byte) []byte {
	dims := nested(1, texts(2, "batch"))
	for _, extent := range sample {
		dims = append(dims, nested(1, integers(1, extent))...)
	}
	input := nested(11, texts(1, "x"), nested(2, nested(1, integers(1, 1), nested(2, dims))))
	return slices.Concat(nested(8, integers(2, 20)), nested(7, append(graph, input, nested(12, texts(1, "y")))...))
}

// node takes a line such as "y = Add x w".
func node(line string, attributes ...[]byte) []byte {
	outputs, call, _ := strings.Cut(line, " = ")
	words := strings.Split(call, " ")
	return nested(1, texts(1, words[1:]...), texts(2, strings.Fields(outputs)...), texts(4, words[0]), slices.Concat(attributes...))
}

func attribute(name string, values ...int) []byte {
	return nested(5, texts(1, name), integers(8, values...))
}

func floats(name string, shape ...int) []byte {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	values := make([]float32, n)
	for i := range values {
		values[i] = 1 + float32(math.Sin(float64(i)))/2
	}
	return nested(5, texts(8, name), integers(1, shape...), integers(2, 1), nested(9, cast.Slice[byte](values)))
}

func int64s(name string, shape []int, values ...int) []byte {
	return nested(5, texts(8, name), integers(1, shape...), integers(2, 7), integers(7, values...))
}

func external(name, location string, offset int, shape ...int) []byte {
	return nested(5, texts(8, name), integers(1, shape...), integers(2, 1),
		nested(13, texts(1, "location"), texts(2, location)), nested(13, texts(1, "offset"), texts(2, fmt.Sprint(offset))))
}

func read(content []byte) (*onnx.Model, error) {
	return onnx.Read("net.onnx", func(name string, _ int64) ([]byte, error) {
		if name != "net.onnx" {
			return nil, fs.ErrNotExist
		}
		return content, nil
	})
}

// build reads a file, and adds it to a new graph with a batch of 2.
func build(content []byte) (m *onnx.Model, y replica.Tensor, err error) {
	if m, err = read(content); err != nil {
		return nil, y, err
	}
	shape := []int{2}
	for _, extent := range m.Input().Sample {
		shape = append(shape, max(extent, 1))
	}
	y = m.Build(replica.NewGraph().Input("x", m.Input().DType, shape...))
	return m, y, y.Graph().Err()
}

// run compiles a graph, and calls it once with the input x.
func run(t *testing.T, g *replica.Graph, o replica.Options, x ...float32) *replica.Results {
	t.Helper()
	exe, err := replica.Compile(g, o)
	must.Do(t, err)
	must.Do(t, exe.Attach(t.Context(), replica.Device{}))
	t.Cleanup(exe.Close)
	results, err := exe.Run(t.Context(), replica.Arrays{"x": {Float32: x}})
	must.Do(t, err)
	return results
}
