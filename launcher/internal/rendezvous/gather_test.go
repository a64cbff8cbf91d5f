package rendezvous

import (
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

func arrived(ranks ...int) (nodes Nodes) {
	for i, rank := range ranks {
		nodes = append(nodes, &Node{Arrival: control.Arrival{Nodes: 4, Rank: rank, Instances: i}})
	}
	return nodes
}

func TestAStaticRankIsGivenOnce(t *testing.T) {
	r := Rendezvous{Arrival: control.Arrival{Nodes: 4}}
	for _, rank := range []int{0, 1, 4} {
		if err := r.check(arrived(rank)[0].Arrival, arrived(0, 1)); fault.KindOf(err) != fault.Input {
			t.Errorf("--node-rank %d gave %v", rank, err)
		}
	}
}

func TestNodesAreNumbered(t *testing.T) {
	for _, c := range []struct{ ranks, order []int }{
		{[]int{-1, -1, 1, -1}, []int{0, 2, 1, 3}},
		{[]int{2, 0, 1}, []int{1, 2, 0}},
		{[]int{9, 5, 7}, []int{1, 2, 0}},
		{[]int{1, 1, 0}, []int{0, 1, 2}},
	} {
		var order []int
		for _, n := range (Rendezvous{}).number(arrived(c.ranks...)) {
			order = append(order, n.Instances)
		}
		if !slices.Equal(order, c.order) {
			t.Errorf("ranks %v put the arrivals in the order %v, want %v", c.ranks, order, c.order)
		}
	}
}
