package compile

import "github.com/polaunch/polaunch/replica/internal/ir"

// smallestPiece is the least that a matmul's rows or columns are cut to, whatever memory it is allowed.
const smallestPiece = 16

// splitProducts sets each matmul's partials, and halves its rows or columns until its temporaries
// fit their share of the IPU. Its sums are never cut.
func splitProducts(g *ir.Graph, cfg Config) {
	for i := range g.Ops {
		op := &g.Ops[i]
		if op.Kind != ir.MatMul {
			continue
		}
		stage := cfg.Stages[op.Stage]
		op.HalfPartials = stage.HalfPartials && g.Values[op.Out[0]].DType.Half()
		limit := int64(cfg.Proportions[stage.IPU] * float64(cfg.Target.Bytes()))
		_, rows, _, columns := g.Product(op)
		for temporaryBytes(g, op) > limit && max(rows, columns) > smallestPiece {
			if rows >= columns {
				rows = (rows + 1) / 2
			} else {
				columns = (columns + 1) / 2
			}
			op.PieceRows, op.PieceColumns = rows, columns
		}
	}
}

// temporaryBytes is what an op needs only while it runs. For a matmul, that is the copies
// of one piece's operands that the tiles receive, and its running sums.
func temporaryBytes(g *ir.Graph, op *ir.Op) int64 {
	if op.Kind != ir.MatMul {
		return 0
	}
	_, m, k, n := g.Product(op)
	if op.PieceRows > 0 {
		m, n = op.PieceRows, op.PieceColumns
	}
	partial := 4
	if op.HalfPartials {
		partial = 2
	}
	a, b := g.Values[op.In[0]].DType, g.Values[op.In[1]].DType
	return int64(m*k*a.Size() + k*n*b.Size() + m*n*partial)
}

// pieceCount is the number of pieces in which a matmul runs.
func pieceCount(g *ir.Graph, op *ir.Op) int {
	if op.PieceRows == 0 {
		return 1
	}
	_, m, _, n := g.Product(op)
	return ((m-1)/op.PieceRows + 1) * ((n-1)/op.PieceColumns + 1)
}
