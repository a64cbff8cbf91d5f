package compare

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/safetensors"
)

const chunkSize = 1 << 20 // a multiple of every element's size

// difference is a tensor that is not the same in two files.
type difference struct {
	position int // in its file
	text     string
}

// findings are what two files differ in.
type findings struct {
	tensors, different int
	first              *difference
}

func (f *findings) add(position int, text string) {
	f.tensors++
	if text == "" {
		return
	}
	if f.different++; f.first == nil {
		f.first = &difference{position, text}
	}
}

func weights(a, b string) (result, error) {
	found, err := compareFiles(a, b)
	if err != nil || found.first == nil {
		return agrees("%s, the same", plural.Count(found.tensors, "tensor")), err
	}
	return differs("%d of %s differ, first %s", found.different, plural.Count(found.tensors, "tensor"), found.first.text), nil
}

// compareFiles goes through the tensors of a in their order, then those that only b has.
func compareFiles(a, b string) (findings, error) {
	var found findings
	for _, path := range []string{a, b} {
		if _, err := os.Stat(path); err != nil {
			found.add(math.MaxInt, path+" does not exist")
			return found, nil
		}
	}
	left, err := safetensors.Open(a)
	if err != nil {
		return found, err
	}
	defer left.Close()
	right, err := safetensors.Open(b)
	if err != nil {
		return found, err
	}
	defer right.Close()
	for i, x := range left.Tensors {
		var text string
		switch y, ok := right.Lookup(x.Name); {
		case !ok:
			text = fmt.Sprintf("tensor %q is only in %s", x.Name, a)
		case x.DType != y.DType || !slices.Equal(x.Shape, y.Shape):
			text = fmt.Sprintf("tensor %q is %s %v and %s %v", x.Name, x.DType, x.Shape, y.DType, y.Shape)
		default:
			if text, err = compareElements(x.Info, left.Section(x), right.Section(y)); err != nil {
				return found, fmt.Errorf("reading tensor %q of %s and %s: %w", x.Name, a, b, err)
			}
		}
		found.add(i, text)
	}
	for i, y := range right.Tensors {
		if _, ok := left.Lookup(y.Name); !ok {
			found.add(i, fmt.Sprintf("tensor %q is only in %s", y.Name, b))
		}
	}
	return found, nil
}

// compareElements describes how two tensors of one type and shape differ, or returns "".
func compareElements(info safetensors.Info, a, b io.Reader) (string, error) {
	var (
		count   int
		largest float64
		first   string
	)
	size, chunk := info.DType.Size(), min(chunkSize, int(info.Size()))
	x, y := safetensors.Tensor{Info: info, Data: make([]byte, chunk)}, safetensors.Tensor{Info: info, Data: make([]byte, chunk)}
	for start := 0; start < info.Len(); start += chunk / size {
		n := min(chunk/size, info.Len()-start)
		_, errA := io.ReadFull(a, x.Data[:n*size])
		_, errB := io.ReadFull(b, y.Data[:n*size])
		if err := cmp.Or(errA, errB); err != nil {
			return "", err
		}
		if bytes.Equal(x.Data[:n*size], y.Data[:n*size]) {
			continue
		}
		for i := range n {
			if bytes.Equal(x.Data[i*size:][:size], y.Data[i*size:][:size]) {
				continue
			}
			if count++; count == 1 {
				first = fmt.Sprintf("at %v, %.9g and %.9g", index(info.Shape, start+i), x.At(i), y.At(i))
			}
			largest = max(largest, math.Abs(x.At(i)-y.At(i)))
		}
	}
	if count == 0 {
		return "", nil
	}
	return fmt.Sprintf("tensor %q\n  %d of %d elements, by at most %.3g; the first %s", info.Name, count, info.Len(), largest, first), nil
}

// index turns a row-major position into an index for each dimension.
func index(shape []int, position int) []int {
	at := make([]int, len(shape))
	for i, d := range slices.Backward(shape) {
		at[i], position = position%d, position/d
	}
	return at
}
