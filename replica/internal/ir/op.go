package ir

// Kind names an operator, which package ops defines. Users see these words in the IR's text, and write them in op_precision.
type Kind string

// Attrs are an op's compile-time arguments. Each kind reads a few of them.
type Attrs struct {
	Factor float32 `json:",omitempty"` // a scale; dropout's probability; a norm's epsilon; an exponent
	Heads  int     `json:",omitempty"`

	Low, High float32 `json:",omitempty"` // a clip's bounds
	Causal    bool    `json:",omitempty"`
	Dropout   float32 `json:",omitempty"` // of an attention's weights
	// Running makes a batch norm use its running statistics, and not the micro batch's.
	Running bool `json:",omitempty"`

	Sliding   Sliding `json:",omitzero"`
	Groups    int     `json:",omitempty"` // of a convolution's channels
	CountPads bool    `json:",omitempty"` // in an average pool's divisor

	TransA bool `json:",omitempty"`
	TransB bool `json:",omitempty"`
	ReLU   bool `json:",omitempty"` // a fused activation
	// Adds makes a matmul add to an accumulator, and an update add to its window.
	Adds         bool `json:",omitempty"`
	HalfPartials bool `json:",omitempty"`
	// PieceRows and PieceColumns, if set, are the size of the pieces in which a matmul runs.
	PieceRows    int `json:",omitempty"`
	PieceColumns int `json:",omitempty"`

	Axes      []int `json:",omitempty"` // a window's axes; transpose's permutation; concat's axis
	Offsets   []int `json:",omitempty"` // a window's start on each of Axes, if fixed; the rows of a gather that get no gradient
	NoOverlap bool  `json:",omitempty"`
	Zeroed    bool  `json:",omitempty"`

	Group    Grouping `json:",omitzero"`
	Function string   `json:",omitempty"` // the id of a host callback or custom op
}

// Sliding is the geometry of a convolution or a pool, with an entry for each spatial axis. replica.Sliding explains it.
type Sliding struct {
	Size, Strides, Dilations, Before, After []int
	Ceil                                    bool `json:",omitempty"`
}

// Code is the part of an op that does not depend on where it is used, and that outlining shares.
type Code struct {
	Kind Kind
	Attrs
}

// Site is the part of an op that is particular to one use.
type Site struct {
	In     []ID `json:",omitempty"`
	Out    []ID `json:",omitempty"`
	Name   string
	Source string `json:",omitempty"` // the user's file and line
	// Index is dropout's random key, an outfeed's output, or the variable that is finished.
	Index      int  `json:",omitempty"`
	Layer      int  `json:",omitempty"`
	Stage      int  `json:",omitempty"`
	Backward   bool `json:",omitempty"`
	Recomputed bool `json:",omitempty"`
}

// Op is one operation of a graph.
type Op struct {
	Code
	Site
}

// Derive returns a new op that has the same place in the model as op.
func (op *Op) Derive(kind Kind, name string, in ...ID) Op {
	site := op.Site
	site.Name, site.In, site.Out, site.Index = name, in, nil, 0
	return Op{Code{Kind: kind}, site}
}
