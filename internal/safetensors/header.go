package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

const (
	lengthSize  = 8
	metadataKey = "__metadata__"
	// maxHeader is the limit of the format's reference implementation.
	maxHeader = 100_000_000
)

// Header lists a file's contents.
type Header struct {
	Metadata map[string]string
	Tensors  []Entry // in the order of their bytes, which have no gaps
}

// Entry is a tensor's place in a file.
type Entry struct {
	Info
	Offset int64 // from the start of the file
}

// record is a tensor as the JSON header spells it.
type record struct {
	DType   DType   `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// ReadHeader reads and checks the header of a file of the given size, and
// leaves r at the first byte of Tensors[0]. With a size of -1, for a stream of
// unknown length, the tensors' sizes are only claims: the caller must bound
// them before it allocates.
func ReadHeader(r io.Reader, size int64) (*Header, error) {
	var length uint64
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return nil, fmt.Errorf("not a safetensors file: reading the header's length: %w", err)
	}
	if length > maxHeader || size >= 0 && int64(length) > size-lengthSize {
		return nil, fmt.Errorf("not a safetensors file, or cut short: it claims a header of %d bytes", length)
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(length)))
	if err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	if uint64(len(text)) < length {
		return nil, fmt.Errorf("cut short: the header has %d of its %d bytes", len(text), length)
	}
	header, end, err := parseHeader(text)
	if err != nil {
		return nil, err
	}
	if size >= 0 && size != end {
		return nil, fmt.Errorf("cut short or damaged: the header describes %d bytes, and the file has %d", end, size)
	}
	return header, nil
}

// parseHeader also returns the size of the file that text describes.
func parseHeader(text []byte) (*Header, int64, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil || fields == nil {
		return nil, 0, errors.New("not a safetensors file: the header is not a JSON object")
	}
	header := &Header{}
	if raw, ok := fields[metadataKey]; ok && json.Unmarshal(raw, &header.Metadata) != nil {
		return nil, 0, errors.New("the header's metadata is not a map of strings")
	}
	delete(fields, metadataKey)
	start := int64(lengthSize + len(text))
	for name, raw := range fields {
		entry, err := parseEntry(name, raw, start)
		if err != nil {
			return nil, 0, err
		}
		header.Tensors = append(header.Tensors, entry)
	}
	slices.SortFunc(header.Tensors, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size(), b.Size()), cmp.Compare(a.Name, b.Name))
	})
	end := start
	for _, entry := range header.Tensors {
		if entry.Offset != end {
			return nil, 0, fmt.Errorf("tensor %q starts at byte %d, not at %d where the one before it ends", entry.Name, entry.Offset, end)
		}
		end += entry.Size()
	}
	return header, end, nil
}

func parseEntry(name string, raw json.RawMessage, start int64) (Entry, error) {
	var r record
	if json.Unmarshal(raw, &r) != nil || r.Shape == nil || len(r.Offsets) != 2 {
		return Entry{}, fmt.Errorf("tensor %q needs a dtype, a shape and two data_offsets", name)
	}
	info := Info{name, r.DType, r.Shape}
	if err := info.check(); err != nil {
		return Entry{}, err
	}
	begin, end := r.Offsets[0], r.Offsets[1]
	if begin < 0 || end < begin || end > math.MaxInt64-start || end-begin != info.Size() {
		return Entry{}, fmt.Errorf("tensor %q is %s %v, which does not fit its data_offsets %v", name, r.DType, r.Shape, r.Offsets)
	}
	return Entry{info, start + begin}, nil
}

// encodeHeader returns everything before the first tensor, padded to a multiple
// of 8 bytes, and the total size of the tensors.
func encodeHeader(tensors []Info, metadata map[string]string) ([]byte, int64, error) {
	fields := make(map[string]any, len(tensors)+1)
	var end int64
	for _, info := range tensors {
		if err := info.check(); err != nil {
			return nil, 0, err
		}
		if _, taken := fields[info.Name]; taken || info.Name == metadataKey {
			return nil, 0, fmt.Errorf("the tensor name %q is already in use", info.Name)
		}
		fields[info.Name] = record{info.DType, append([]int{}, info.Shape...), []int64{end, end + info.Size()}}
		end += info.Size()
	}
	if len(metadata) > 0 {
		fields[metadataKey] = metadata
	}
	text, err := json.Marshal(fields) // sorts the keys
	if err != nil {
		return nil, 0, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	if len(text) > maxHeader {
		return nil, 0, fmt.Errorf("the header needs %d bytes, and the format allows %d", len(text), maxHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), end, nil
}
