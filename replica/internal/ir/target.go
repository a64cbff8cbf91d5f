package ir

// MaxIPUs is the most IPUs that one replica may span.
const MaxIPUs = 64

// Target is the model of one IPU.
type Target struct {
	Name         string
	Tiles        int
	BytesPerTile int64
	Hertz        float64
	// HalfFLOPs and FloatFLOPs are a tile's operations in one cycle.
	HalfFLOPs, FloatFLOPs int
}

// Targets lists the IPUs that can be simulated.
func Targets() []Target {
	return []Target{
		{Name: "ipu1", Tiles: 1216, BytesPerTile: 262_144, Hertz: 1.6e9, HalfFLOPs: 64, FloatFLOPs: 16},
		{Name: "ipu2", Tiles: 1472, BytesPerTile: 638_976, Hertz: 1.325e9, HalfFLOPs: 128, FloatFLOPs: 32},
		{Name: "bow", Tiles: 1472, BytesPerTile: 638_976, Hertz: 1.85e9, HalfFLOPs: 128, FloatFLOPs: 32},
	}
}

// Bytes is the memory of one IPU.
func (t Target) Bytes() int64 { return int64(t.Tiles) * t.BytesPerTile }
