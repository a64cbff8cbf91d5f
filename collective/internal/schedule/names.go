package schedule

// An Op is a collective operation.
type Op uint8

// The operations. The algorithm string can name all but Barrier.
const (
	AllReduce Op = iota
	Reduce
	Broadcast
	AllGather
	ReduceScatter
	AllToAll
	Scatter
	Gather
	Barrier
	NumOps
)

var opNames = [NumOps]string{
	"allreduce", "reduce", "broadcast", "allgather", "reducescatter", "alltoall", "scatter", "gather", "barrier",
}

func (o Op) String() string { return opNames[o] }

// Reduces reports whether o combines the ranks' values.
func (o Op) Reduces() bool { return o == AllReduce || o == Reduce || o == ReduceScatter }

// Rooted reports whether one rank has a special part in o.
func (o Op) Rooted() bool { return o == Reduce || o == Broadcast || o == Scatter || o == Gather }

// pairs reports whether o has separate data for each pair of ranks, which
// nothing is gained by relaying.
func (o Op) pairs() bool { return o == AllToAll || o == Scatter || o == Gather }

// An Algorithm is a pattern of messages on one level.
type Algorithm uint8

// The algorithms. Those up to FullMesh keep the canonical sum.
const (
	Auto Algorithm = iota
	Pairwise
	FullMesh
	Ring
	HalvingDoubling
	NHR
	NB
	NumAlgorithms
)

var algorithmNames = [NumAlgorithms]string{"auto", "pairwise", "fullmesh", "ring", "H-D_R", "NHR", "NB"}

func (a Algorithm) String() string { return algorithmNames[a] }

// Canonical reports whether a adds ranks in the canonical order.
func (a Algorithm) Canonical() bool { return a <= FullMesh }

// Levels are the algorithms inside a node (0) and between nodes (1).
type Levels [2]Algorithm
