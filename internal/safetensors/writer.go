package safetensors

import (
	"fmt"
	"io"
)

// Writer streams the bytes of tensors that were declared beforehand.
type Writer struct {
	w    io.Writer
	left int64
}

// NewWriter writes the header. The caller then writes the tensors' bytes in the
// order given, cut anywhere, and calls Close. Metadata may be nil.
func NewWriter(w io.Writer, tensors []Info, metadata map[string]string) (*Writer, error) {
	header, size, err := encodeHeader(tensors, metadata)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(header); err != nil {
		return nil, err
	}
	return &Writer{w, size}, nil
}

// Write adds the next bytes. It does not buffer.
func (w *Writer) Write(p []byte) (int, error) {
	if extra := int64(len(p)) - w.left; extra > 0 {
		return 0, fmt.Errorf("%d more bytes than the tensors hold", extra)
	}
	n, err := w.w.Write(p)
	w.left -= int64(n)
	return n, err
}

// Close reports whether every byte was written. It leaves the underlying writer open.
func (w *Writer) Close() error {
	if w.left != 0 {
		return fmt.Errorf("the last %d bytes of the tensors were never written", w.left)
	}
	return nil
}

// Write writes a whole file, with the tensors in the order given.
func Write(w io.Writer, tensors []Tensor, metadata map[string]string) error {
	infos := make([]Info, len(tensors))
	for i, t := range tensors {
		if int64(len(t.Data)) != t.Size() {
			return fmt.Errorf("tensor %q is %s %v, but has %d bytes", t.Name, t.DType, t.Shape, len(t.Data))
		}
		infos[i] = t.Info
	}
	out, err := NewWriter(w, infos, metadata)
	if err != nil {
		return err
	}
	for _, t := range tensors {
		if _, err := out.Write(t.Data); err != nil {
			return err
		}
	}
	return out.Close()
}
