package schedule

import "testing"

func TestAutoChoosesBySizeAndLayout(t *testing.T) {
	for _, c := range []struct {
		nodes, ranksEach int
		oneHost          bool
		op               Op
		bytes            int
		want             string
	}{
		{1, 16, true, AllReduce, 1 << 10, "fullmesh-whole"},
		{1, 16, true, AllReduce, 64 << 10, "fullmesh"},
		{2, 8, false, AllReduce, 64 << 10, "fullmesh-whole"},
		{2, 1, false, AllReduce, 1 << 20, "fullmesh"},
		{8, 1, false, AllReduce, 16 << 10, "fullmesh-whole"},
		{8, 1, false, AllReduce, 32 << 10, "fullmesh"},
		{8, 4, false, ReduceScatter, 1 << 10, "fullmesh-whole"},
		{8, 4, false, AllReduce, 16 << 20, "fullmesh"},
		{256, 8, false, AllReduce, 1 << 10, "tree-16"},
		{256, 8, false, Barrier, 0, "tree-16"},
		{16, 1, true, AllReduce, 1 << 10, "tree-4"},
		{8, 4, false, Broadcast, 1 << 10, "tree-2"},
		{8, 4, false, Broadcast, 1 << 20, "fullmesh"},
	} {
		nodes, hosts := make([]int, c.nodes*c.ranksEach), make([]int, c.nodes*c.ranksEach)
		for rank := range nodes {
			nodes[rank] = rank / c.ranksEach
		}
		if !c.oneHost {
			hosts = nodes
		}
		l := NewLayout(nodes, hosts)
		if got := l.choose(&Call{Op: c.op, Count: c.bytes, Size: 1, WideSize: 1}).name(l); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
