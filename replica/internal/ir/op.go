package ir

// Kind names an operator, which package ops defines. Users see these words in the IR's text, and write them in op_precision.
type Kind string

// Attrs are an op's compile-time arguments. Each kind reads a few of them.
type Attrs struct {
	Factor float32 `json:",omitempty"` // scale; dropout's probability; layer norm's epsilon
	Heads  int     `json:",omitempty"`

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
	Offsets   []int `json:",omitempty"` // a window's start on each of Axes, if fixed
	NoOverlap bool  `json:",omitempty"`
	Zeroed    bool  `json:",omitempty"`

	Group    Grouping `json:",omitzero"`
	Function string   `json:",omitempty"` // the id of a host callback or custom op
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
