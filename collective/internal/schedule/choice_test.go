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
		{16, 8, false, AllReduce, 16 << 20, "halving"},
		{17, 1, false, AllReduce, 1 << 20, "halving"},
		{64, 1, false, Barrier, 0, "tree-8"},
		{1000, 6, false, AllReduce, 16 << 20, "halving"},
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

func TestAutoSendsALargeChunkToSomeNodesAtATime(t *testing.T) {
	for _, c := range []struct {
		nodes, bytes int
		algorithm    Algorithm
		want         int
	}{
		{3, 4 << 20, Auto, 2},
		{8, 2 << 20, Auto, 7},
		{8, 4 << 20, Auto, 4},
		{256, 4 << 20, Auto, 1},
		{8, 4 << 20, FullMesh, 7},
		{8, 4 << 20, Pairwise, 1},
	} {
		nodes := make([]int, c.nodes)
		for rank := range nodes {
			nodes[rank] = rank
		}
		p := NewPlanner(NewLayout(nodes, nodes), 0)
		p.Begin(&Call{Count: c.bytes / 4, Size: 4, WideSize: 4, Levels: Levels{Auto, c.algorithm}})
		batch := p.Next(Shared)
		var open, most int
		for _, s := range batch.Steps {
			open += map[Kind]int{Send: 1, Recv: -1}[s.Kind]
			most = max(most, open)
		}
		if most != c.want {
			t.Errorf("%+v: %d messages are under way at once", c, most)
		}
	}
}
