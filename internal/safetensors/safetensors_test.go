package safetensors

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	oracle "github.com/nlpodyssey/safetensors"
	"pgregory.net/rapid"
)

func drawTensors(t *rapid.T) []Tensor {
	var tensors []Tensor
	for _, name := range rapid.SliceOfNDistinct(rapid.String(), 1, 5, rapid.ID).Draw(t, "names") {
		info := Info{
			Name:  name,
			DType: rapid.SampledFrom([]DType{Bool, U8, I8, U16, I16, F16, BF16, U32, I32, F32, U64, I64, F64}).Draw(t, "type"),
			Shape: rapid.SliceOfN(rapid.IntRange(0, 3), 0, 3).Draw(t, "shape"),
		}
		tensors = append(tensors, Tensor{info, rapid.SliceOfN(rapid.Byte(), int(info.Size()), int(info.Size())).Draw(t, "data")})
	}
	return tensors
}

// Our file goes through another implementation's reader and writer, and comes back the same.
func TestAgainstAnotherImplementation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tensors, metadata := drawTensors(t), map[string]string{"format": "pt", "note": rapid.String().Draw(t, "note")}
		var ours bytes.Buffer
		if err := Write(&ours, tensors, metadata); err != nil {
			t.Fatal(err)
		}
		parsed, err := oracle.Deserialize(ours.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		views := map[string]oracle.TensorView{}
		for _, tensor := range tensors {
			views[tensor.Name], _ = parsed.Tensor(tensor.Name)
		}
		theirs, err := oracle.Serialize(views, metadata)
		if err != nil {
			t.Fatal(err)
		}
		for _, encoded := range [][]byte{ours.Bytes(), theirs} {
			file, err := parse(encoded)
			if err != nil || !maps.Equal(file.Metadata, metadata) || len(file.Tensors) != len(tensors) {
				t.Fatalf("got %+v, %v", file, err)
			}
			for _, want := range tensors {
				got, err := file.Read(want.Name)
				if err != nil || got.DType != want.DType || !slices.Equal(got.Shape, want.Shape) || !bytes.Equal(got.Data, want.Data) {
					t.Fatalf("got %+v, %v; want %+v", got, err, want)
				}
			}
		}
	})
}

// A run's hash is the hash of such a file, so its bytes may never change.
func TestBytesAreFixed(t *testing.T) {
	var got bytes.Buffer
	err := Write(&got, []Tensor{Float32("b", []int{1}, []float32{1}), {Info{"a", U8, nil}, []byte{7}}}, map[string]string{"y": "2", "x": "1"})
	want := file(`{"__metadata__":{"x":"1","y":"2"},"a":{"dtype":"U8","shape":[],"data_offsets":[4,5]},`+
		`"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}      `, "\x00\x00\x80\x3f\x07")
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v\nwant %q", &got, err, want)
	}
}

func TestFileFromPython(t *testing.T) {
	f, err := Open("testdata/torch.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for _, name := range []string{"float16", "bfloat16", "float32", "float64"} {
		tensor, _ := f.Read(name)
		if got, err := tensor.Float32s(); err != nil || !slices.Equal(got, []float32{-1.5, 0, 2, 96}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	tensor, _ := f.Read("int64")
	if _, err := tensor.Float32s(); err == nil || tensor.At(0) != -1 || tensor.At(3) != 96 {
		t.Errorf("int64: got %v, %v", View[int64](tensor.Data), err)
	}
}

func file(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func entry(name, shape string, begin, end int64) string {
	return fmt.Sprintf(`%q:{"dtype":"F32","shape":[%s],"data_offsets":[%d,%d]}`, name, shape, begin, end)
}

func badFiles() map[string][]byte {
	return map[string][]byte{
		"reading the header's length":        []byte("short"),
		"claims a header of 99999999 bytes":  binary.LittleEndian.AppendUint64(nil, 99_999_999),
		"claims a header of 184467440737095": bytes.Repeat([]byte{0xff}, 16),
		"not a JSON object":                  file("null", ""),
		"not a map of strings":               file(`{"__metadata__":{"a":1}}`, ""),
		"needs a dtype":                      file(`{"w":{}}`, ""),
		"unsupported type":                   file(`{"w":{"dtype":"F7","shape":[],"data_offsets":[0,0]}}`, ""),
		"impossible shape [-1]":              file("{"+entry("w", "-1", 0, 4)+"}", "abcd"),
		"impossible shape [4294967296":       file("{"+entry("w", "4294967296,4294967296", 0, 0)+"}", ""),
		"does not fit its data_offsets":      file("{"+entry("w", "2", 0, 4)+"}", "abcd"),
		"describes 4398046511":               file("{"+entry("w", "1099511627776", 0, 1<<42)+"}", "abcd"),
		"where the one before it ends":       file("{"+entry("v", "1", 0, 4)+","+entry("w", "1", 2, 6)+"}", "abcdef"),
		"and the file has 11":                file("{}", "x"),
	}
}

func TestBadFilesAreRefusedCheaply(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for want, encoded := range badFiles() {
		if _, err := parse(encoded); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_, _ = ReadHeader(bytes.NewReader(encoded), -1)
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestWriterHoldsCallersToTheirList(t *testing.T) {
	info := Info{"w", F32, []int{2}}
	if _, err := NewWriter(&bytes.Buffer{}, []Info{info, info}, nil); err == nil {
		t.Error("a name was accepted twice")
	}
	if Write(&bytes.Buffer{}, []Tensor{{info, make([]byte, 4)}}, nil) == nil {
		t.Error("too little data was accepted")
	}
	w, _ := NewWriter(&bytes.Buffer{}, []Info{info}, nil)
	if _, err := w.Write(make([]byte, 5)); err != nil || w.Close() == nil {
		t.Errorf("a partial tensor: %v, or Close accepted it", err)
	}
	if _, err := w.Write(make([]byte, 4)); err == nil {
		t.Error("too much data was accepted")
	}
	if _, err := w.Write(make([]byte, 3)); err != nil || w.Close() != nil {
		t.Errorf("the rest was refused: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	good, err := os.ReadFile("testdata/torch.safetensors")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	for _, encoded := range badFiles() {
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		file, err := parse(encoded)
		if err != nil {
			return
		}
		for _, e := range file.Tensors {
			if tensor, err := file.Read(e.Name); err != nil || !bytes.Equal(tensor.Data, encoded[e.Offset:][:e.Size()]) {
				t.Errorf("%q was listed, but reads as %v, %v", e.Name, tensor, err)
			}
		}
	})
}

func parse(data []byte) (*File, error) { return NewFile(bytes.NewReader(data), int64(len(data))) }
