package store

// Access says what the caller will do with a row.
type Access uint8

// The kinds of access.
const (
	// Lookup reads the row, and counts towards a cache's hit rate.
	Lookup Access = iota
	// Modify reads and changes the row.
	Modify
	// Replace sets all of the row, so the old value is not fetched.
	Replace
)

// Backing is a tier that can lie behind a cache.
type Backing interface {
	// Read copies a row that was written before, on behalf of an access.
	Read(slot int32, dst []float32, access Access) error
	Write(slot int32, src []float32) error
	// Peek copies the first len(dst) values of a row, and leaves caches as they are.
	Peek(slot int32, dst []float32) error
}

// Tier is a tier whose rows can be worked on in place.
type Tier interface {
	Backing
	// Row returns a row, which is valid until the next call.
	Row(slot int32, access Access) ([]float32, error)
}

// BlockRows is the number of rows by which a Memory grows.
const BlockRows = 1024

// Memory holds all its rows, in blocks that never move.
type Memory struct {
	width  int
	blocks [][]float32
}

// NewMemory returns an empty Memory for rows of width values.
func NewMemory(width int) *Memory { return &Memory{width: width} }

func (m *Memory) row(slot int32) []float32 {
	for int(slot/BlockRows) >= len(m.blocks) {
		m.blocks = append(m.blocks, make([]float32, BlockRows*m.width))
	}
	return m.blocks[slot/BlockRows][int(slot%BlockRows)*m.width:][:m.width]
}

// Row implements Tier.
func (m *Memory) Row(slot int32, _ Access) ([]float32, error) { return m.row(slot), nil }

// Read implements Backing.
func (m *Memory) Read(slot int32, dst []float32, _ Access) error { return m.Peek(slot, dst) }

// Write implements Backing.
func (m *Memory) Write(slot int32, src []float32) error {
	copy(m.row(slot), src)
	return nil
}

// Peek implements Backing.
func (m *Memory) Peek(slot int32, dst []float32) error {
	copy(dst, m.row(slot))
	return nil
}
