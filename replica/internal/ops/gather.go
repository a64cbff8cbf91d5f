package ops

import (
	"fmt"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// Gather picks rows along the first axis. Those that Offsets lists get no gradient.
const (
	Gather     ir.Kind = "gather"      // table, rows
	gatherGrad ir.Kind = "gather_grad" // dy, rows
)

func init() {
	define(Gather, Def{
		Shape: func(s *Signature) error {
			table, rows := s.in(0), s.in(1)
			if rows.DType != ir.Int32 || len(table.Shape) == 0 {
				return fmt.Errorf("gather: needs a table and int32 rows, not %v and %v", table, rows)
			}
			return s.returns(s.shaped(slices.Concat(rows.Shape, table.Shape[1:])...))
		},
		Kernel: func(x *Exec) Kernel {
			cols := x.in(0).Shape[1:].Len()
			return x.indexed("row", x.in(0).Shape[0], x.serial(func(*thread) {
				for i, index := range Ints(x.Src[1]) {
					copy(row(x.Dst[0], i, cols), row(x.Src[0], int(index), cols))
				}
			}))
		},
		Gradient: func(b *Backward, dy ir.ID) { b.giveOp(gatherGrad, dy, b.In[1]) },
		Traits:   AnyType | Moves,
	})
	define(gatherGrad, Def{Kernel: func(x *Exec) Kernel {
		cols := x.out(0).Shape[1:].Len()
		return x.serial(func(t *thread) {
			clear(x.Dst[0])
			for i, index := range Ints(x.Src[1]) {
				sum := row(x.Dst[0], int(index), cols)
				t.Add(sum, sum, row(x.Src[0], i, cols))
			}
			for _, padding := range x.Offsets {
				clear(row(x.Dst[0], padding, cols))
			}
		})
	}})
}
