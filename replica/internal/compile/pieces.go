package compile

import (
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// smallestPiece is the least that a matmul's rows or columns are cut to, whatever memory it is allowed.
const smallestPiece = 16

// splitProducts sets each matmul's partials, and halves its rows or columns until its temporaries
// fit their share of the IPU. Its sums are never cut.
func splitProducts(g *ir.Graph, cfg Config) {
	for i := range g.Ops {
		op := ops.Op{Op: &g.Ops[i], Graph: g}
		if op.Kind != ops.MatMul {
			continue
		}
		stage := cfg.Stages[op.Stage]
		op.HalfPartials = stage.HalfPartials && g.Values[op.Out[0]].DType.Half()
		limit := int64(cfg.Proportions[stage.IPU] * float64(cfg.Target.Bytes()))
		_, rows, _, columns := op.Product()
		for op.Cost().Temporary > limit && max(rows, columns) > smallestPiece {
			if rows >= columns {
				rows = (rows + 1) / 2
			} else {
				columns = (columns + 1) / 2
			}
			op.PieceRows, op.PieceColumns = rows, columns
		}
	}
}
