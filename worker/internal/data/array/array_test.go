package array

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

func npy(descr, shape, data string) string {
	header := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': (%s), }\n", descr, shape)
	return string(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))) + header + data
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

// read returns every element of a file of any of the formats.
func read(content string) (elements []string, err error) {
	file, err := input.FromBytes("t", []byte(content))
	if err != nil {
		return nil, err
	}
	switch {
	case IsNPY(file):
		return all(NPY(file))
	case !IsNPZ(file):
		return all(IDX(file))
	}
	archive, err := NPZ(file)
	if err != nil {
		return nil, err
	}
	for _, name := range archive.Names() {
		more, err := all(archive.Open(name))
		if err != nil {
			return nil, err
		}
		elements = append(elements, more...)
	}
	return elements, nil
}

func all(a *Array, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	var elements []string
	for range a.Len() {
		if err := a.Next(); err != nil {
			return nil, err
		}
		for i := range a.Width {
			elements = append(elements, a.Text(i))
		}
	}
	return elements, a.Finish()
}

func goodFiles() map[string]string {
	return map[string]string{
		"\x00\x00\x08\x02\x00\x00\x00\x01\x00\x00\x00\x02\x01\xff": "1 255",
		"\x00\x00\x0b\x01\x00\x00\x00\x02\xff\xfe\x01\x00":         "-2 256",
		"\x00\x00\x0d\x01\x00\x00\x00\x01\x3f\xc0\x00\x00":         "1.5",
		npy("'|b1'", "2,", "\x01\x00"):                             "1 0",
		npy("'<u2'", "1L, 1L", "\xff\xff"):                         "65535",
		npy("'|S3'", "2,", "ab\x00cde"):                            "ab cde",
		gzipped(npy("'<f4'", "1,", "\xcd\xcc\xcc\x3d")):            "0.1",
	}
}

func TestElements(t *testing.T) {
	for content, want := range goodFiles() {
		if got, err := read(content); strings.Join(got, " ") != want || err != nil {
			t.Errorf("%q: got %q, %v; want %s", content, got, err, want)
		}
	}
}

func badFiles() map[string]string {
	const hugeIDX = "\x00\x00\x08\x03" + "\xff\xff\xff\xff" + "\xff\xff\xff\xff" + "\xff\xff\xff\xff"
	return map[string]string{
		hugeIDX:                                      "too small for its shape [4294967295",
		gzipped(hugeIDX):                             "too small for its shape",
		"\x00\x00\x07\x01":                           "not an IDX file",
		"\x00\x00\x08\x00":                           "single value",
		"\x00\x00\x08\x01\x00\x00\x00\x00":           "is empty",
		"\x00\x00\x08\x01\x00\x00\x00\x02a":          "cut short",
		"\x00\x00\x08\x01\x00\x00\x00\x01ab":         "goes on after",
		npyMagic + "\x02\x00\xff\xff\xff\x7f":        "claims a header of 2147483647 bytes",
		npyMagic + "\x09\x00":                        "format 1, 2 or 3",
		npy("'<f8'", "1, 4000000000", ""):            "too small for its shape",
		npy("'<f8'", "4611686018427387904, 4", ""):   "too small for its shape",
		npy("'<f8'", "-1,", ""):                      "no valid shape",
		npy("'<U999999999'", "1,", ""):               "unsupported type",
		npy("'<c8'", "1,", ""):                       "unsupported type",
		npy("'|O'", "1,", ""):                        "pickled",
		npy("[('a', '<f4')]", "1,", ""):              "named fields",
		"PK\x03\x04 and nothing that makes it a zip": "not a valid zip",
	}
}

func TestBadFilesAreRefusedCheaply(t *testing.T) {
	for content, want := range badFiles() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := read(content); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
			t.Errorf("%q: allocated %d bytes", content, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

// fuzz starts from the files above that begin with magic, and from NumPy's own that match the pattern.
func fuzz(f *testing.F, magic, pattern string) {
	for _, files := range []map[string]string{goodFiles(), badFiles()} {
		for content := range files {
			if strings.HasPrefix(content, magic) {
				f.Add(content)
			}
		}
	}
	paths, _ := filepath.Glob(filepath.Join("..", "testdata", pattern))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(content))
	}
	f.Fuzz(func(t *testing.T, content string) {
		if elements, err := read(content); err == nil && len(elements) == 0 || err != nil && fault.KindOf(err) != fault.Input {
			t.Errorf("got %d elements, %v", len(elements), err)
		}
	})
}

func FuzzIDX(f *testing.F) { fuzz(f, "\x00\x00", "*-ubyte") }
func FuzzNPY(f *testing.F) { fuzz(f, npyMagic, "*.npy") }
func FuzzNPZ(f *testing.F) { fuzz(f, "PK", "*.npz") }
