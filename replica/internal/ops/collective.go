package ops

import (
	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/replica/internal/ir"
)

// CrossReplicaSum adds over the replicas of each Group.
const CrossReplicaSum ir.Kind = "cross_replica_sum"

func init() {
	define(CrossReplicaSum, Def{
		Shape: sameType, Kernel: crossReplicaSum, Gradient: selfAdjoint,
		Cost:    func(o Op) Cost { return Cost{Syncs: 1, Link: o.Bytes()} },
		InPlace: []int{0}, Traits: Effects,
	})
}

// crossReplicaSum takes a group of its own, since other IPUs and the optimizer may be in collectives at the same time.
func crossReplicaSum(x *Exec) Kernel {
	grouping := collective.Consecutive
	if x.Group.Size == 0 {
		grouping = collective.All
	} else if x.Group.Orthogonal {
		grouping = collective.Orthogonal
	}
	group, err := x.Replicas.Split(grouping, x.Group.Size)
	return func() error {
		if err != nil {
			return x.Failf(ir.Misuse, "%w", err)
		}
		copy(x.Dst[0], x.Src[0])
		if err := collective.AllReduce(x.Context, group, x.Dst[0], collective.Sum); err != nil {
			return x.Failf(ir.Link, "%w", err)
		}
		return nil
	}
}
