package onnx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// The largest sizes, in bytes, of a model's file, which protocol buffers set, and of all its tensors together.
const (
	MaxFileBytes   = 2 << 30
	MaxTensorBytes = 8 << 30
)

// The versions of ONNX's operator set that can be read.
const oldestOpset, newestOpset = 7, 25

// Open reads the model at path, and the files of weights that it names, which must lie in its folder. No link may lead out of that.
func Open(path string) (*Model, error) {
	return Read(path, func(name string, limit int64) ([]byte, error) {
		root, err := os.OpenRoot(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer root.Close()
		info, err := root.Stat(name)
		switch {
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%s is not a plain file", name)
		case info.Size() > limit:
			return nil, fmt.Errorf("%s has %s, and may have at most %s", name, humanize.IBytes(uint64(info.Size())), humanize.IBytes(uint64(limit)))
		}
		return root.ReadFile(name)
	})
}

// ReadFile returns a file of a model's folder, or an error if it has more than limit bytes. The model keeps the bytes, and only reads them.
type ReadFile func(name string, limit int64) ([]byte, error)

// Read is [Open] for files that come from elsewhere. It asks for the base of path first.
func Read(path string, read ReadFile) (*Model, error) {
	m := &Model{path: path, files: map[string][]byte{}}
	if err := m.read(read); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Path returns the one that the model was read from.
func (m *Model) Path() string { return m.path }

// Files returns the content of the model's file and of its files of weights, by their names in its folder.
func (m *Model) Files() map[string][]byte { return m.files }

func (m *Model) read(read ReadFile) error {
	if err := m.decode(read); err != nil {
		return err
	}
	if len(m.inputs) != 1 {
		var names []string
		for _, in := range m.inputs {
			names = append(names, in.Name)
		}
		return fmt.Errorf("the model has the inputs %q, and must have exactly one; wrap it in a module whose forward takes one tensor", names)
	}
	if in := m.inputs[0]; in.Type.Size() == 0 || in.Shape != nil && (len(in.Shape) == 0 || in.Shape[0] == 0) {
		return fmt.Errorf("the input %q must be a tensor of numbers whose first axis is the batch", in.Name)
	}
	m.file.Graph.Outputs = m.file.Graph.Outputs[:1]
	return m.prepare(read)
}

func (m *Model) decode(read ReadFile) error {
	data, err := read(filepath.Base(m.path), MaxFileBytes)
	if err != nil {
		return err
	}
	m.files[filepath.Base(m.path)] = data
	if m.file, err = format.Decode(data); err != nil {
		return fmt.Errorf("not an ONNX model: %w%s", err, formatHint(data))
	}
	if m.file.Opset < oldestOpset || m.file.Opset > newestOpset {
		return fmt.Errorf("the model has opset %d; export it with an opset_version from %d to %d", m.file.Opset, oldestOpset, newestOpset)
	}
	if len(m.file.Graph.Outputs) == 0 {
		return errors.New("the model has no output")
	}
	isInitializer := set(initializerNames(m.file.Graph))
	for _, in := range m.file.Graph.Inputs {
		if !isInitializer[in.Name] {
			m.inputs = append(m.inputs, in)
		}
	}
	return nil
}

func formatHint(data []byte) string {
	if len(data) > 4 && string(data[:4]) == "PK\x03\x04" {
		return "; it is a zip archive, as torch.save writes, so export the module with polaunch.export"
	}
	return ""
}

// prepare does what needs no sizes: the cheap checks come before any weight is read.
func (m *Model) prepare(read ReadFile) error {
	separateNames(m.file.Graph)
	if err := arrange(m.file.Graph); err != nil {
		return err
	}
	if err := checkOperators(m.file.Graph); err != nil {
		return err
	}
	tensors, room := allTensors(m.file.Graph), MaxTensorBytes
	sizes := make([]int, len(tensors))
	for i, t := range tensors {
		var err error
		if sizes[i], err = t.Bytes(room); err != nil {
			return fmt.Errorf("tensor %q: %w; all tensors together may have %s", t.Name, err, humanize.IBytes(MaxTensorBytes))
		}
		room -= sizes[i]
	}
	for i, t := range tensors {
		if err := m.load(t, sizes[i], read); err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	m.assignRoles()
	return nil
}

// load finds a tensor's data if that lies in another file, and checks its size.
func (m *Model) load(t *format.Tensor, size int, read ReadFile) (err error) {
	if location, external := t.External["location"]; external {
		if !filepath.IsLocal(location) {
			return fmt.Errorf("its data lies in %q, outside the model's folder", location)
		}
		name, room := filepath.Clean(location), int64(MaxFileBytes+MaxTensorBytes)
		if _, ok := m.files[name]; !ok {
			for _, data := range m.files {
				room -= int64(len(data))
			}
			if m.files[name], err = read(name, room); err != nil {
				return fmt.Errorf("its data lies in %s, which must stay beside the model: %w", name, err)
			}
		}
		offset := 0
		if text := t.External["offset"]; text != "" {
			offset, err = strconv.Atoi(text)
		}
		data := m.files[name]
		if length := t.External["length"]; err != nil || offset < 0 || offset > len(data)-size || length != "" && length != strconv.Itoa(size) {
			return fmt.Errorf("%s is cut short or belongs to another model: it has %d bytes, and the tensor needs %d from offset %d", name, len(data), size, offset)
		}
		t.Data = data[offset:][:size]
	}
	if len(t.Data) != size {
		return fmt.Errorf("it has %d bytes, and its shape %v needs %d", len(t.Data), t.Shape, size)
	}
	return nil
}
