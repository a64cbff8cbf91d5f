package ir

// Kind says what an op computes. Users see these words in the IR's text, and write them in op_precision.
type Kind string

// The kinds that the builder makes. Operands are listed where they are not plain.
const (
	Add     Kind = "add"
	Sub     Kind = "sub"
	Mul     Kind = "mul"
	Div     Kind = "div"
	Scale   Kind = "scale"
	ReLU    Kind = "relu"
	GELU    Kind = "gelu"
	Tanh    Kind = "tanh"
	Sigmoid Kind = "sigmoid"
	Exp     Kind = "exp"
	Log     Kind = "log"
	Sqrt    Kind = "sqrt"
	Cast    Kind = "cast"
	Dropout Kind = "dropout"

	MatMul    Kind = "matmul"           // a, b, and a bias once fused
	Softmax   Kind = "softmax"          // over the last axis
	LayerNorm Kind = "layer_norm"       // x, gain, bias → y, statistics
	Attention Kind = "causal_attention" // packed q, k, v
	Gather    Kind = "gather"           // table, rows

	CrossEntropy Kind = "cross_entropy" // logits, labels
	LogisticLoss Kind = "binary_cross_entropy"
	SquaredError Kind = "squared_error"

	Reshape   Kind = "reshape" // a view: it shares its input's memory
	Detach    Kind = "detach"  // a view that stops gradients
	Transpose Kind = "transpose"
	Concat    Kind = "concat"
	Expand    Kind = "broadcast"
	Sum       Kind = "sum"  // over the axes in which the output, aligned at the end, has extent 1
	Mean      Kind = "mean" // likewise
	Max       Kind = "max"  // likewise
	Init      Kind = "init"
	Slice     Kind = "slice"  // x, and an index unless Offsets is set
	Update    Kind = "update" // x, window, index

	CrossReplicaSum Kind = "cross_replica_sum"
	HostCallback    Kind = "host_callback"
	Custom          Kind = "custom"
)

// The kinds that only the compiler makes.
const (
	Infeed     Kind = "infeed"     // copies inputs from the host
	Outfeed    Kind = "outfeed"    // copies output Index to the host
	LossSeed   Kind = "loss_seed"  // the gradient of the loss: the loss scale
	Unscale    Kind = "unscale"    // divides by the loss scale
	Accumulate Kind = "accumulate" // adds its input to an accumulator, over micro batches
	Finish     Kind = "finish"     // after the last micro batch, sums the accumulators of variable Index
	Equal      Kind = "equal"      // 1 where the operands are equal, else 0

	ReLUGrad         Kind = "relu_grad"                 // dy, y
	GELUGrad         Kind = "gelu_grad"                 // dy, x
	TanhGrad         Kind = "tanh_grad"                 // dy, y
	SigmoidGrad      Kind = "sigmoid_grad"              // dy, y
	SoftmaxGrad      Kind = "softmax_grad"              // dy, y
	LayerNormGrad    Kind = "layer_norm_grad"           // dy, x, statistics, gain
	GainGrad         Kind = "layer_norm_gain_grad"      // dy, x, statistics
	AttentionGrad    Kind = "causal_attention_grad"     // dy, qkv
	GatherGrad       Kind = "gather_grad"               // dy, rows
	CrossEntropyGrad Kind = "cross_entropy_grad"        // dy, logits, labels
	LogisticLossGrad Kind = "binary_cross_entropy_grad" // dy, logits, targets
	CustomGrad       Kind = "custom_grad"               // inputs, outputs, their gradients → the inputs' gradients
)

// UserKinds lists the kinds that compute something in a user's graph.
func UserKinds() []Kind {
	return []Kind{
		Add, Sub, Mul, Div, Scale, ReLU, GELU, Tanh, Sigmoid, Exp, Log, Sqrt, Cast, Dropout,
		MatMul, Softmax, LayerNorm, Attention, Gather, CrossEntropy, LogisticLoss, SquaredError,
		Transpose, Concat, Expand, Sum, Mean, Max, Init, Slice, Update, CrossReplicaSum, HostCallback, Custom,
	}
}

// View reports whether the op's output is its input's memory under another shape.
func (k Kind) View() bool { return k == Reshape || k == Detach }

// Loss reports whether the op is a loss, which is always computed in float32.
func (k Kind) Loss() bool { return k == CrossEntropy || k == LogisticLoss || k == SquaredError }

// Pure reports whether running the op again gives the same result and has no other effect.
func (k Kind) Pure() bool {
	switch k {
	case Infeed, Outfeed, Accumulate, Finish, CrossReplicaSum, HostCallback, Custom, CustomGrad:
		return false
	default:
		return true
	}
}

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

// Product gives the sizes of a matmul op: batch products of m×k by k×n.
// Against a plain matrix b, the leading axes of a are more rows.
func (g *Graph) Product(op *Op) (batch, m, k, n int) {
	a, b := g.Values[op.In[0]].Shape, g.Values[op.In[1]].Shape
	k, n = b[len(b)-2], b.Last()
	if op.TransB {
		k, n = n, k
	}
	batch = b.Len() / (k * n)
	return batch, a.Len() / (batch * k), k, n
}
