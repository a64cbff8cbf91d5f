package machine

import (
	"slices"
	"sync"
	"testing"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// threeIPUs has a weight that IPUs 0 and 2 share, one that IPU 2 reads through a view, and one of IPU 1.
func threeIPUs(t *testing.T, cfg Config) *Machine {
	p := &ir.Program{Places: []ir.Place{{Root: 0}, {Root: 1}, {Root: 2}, {Root: 1}}}
	for ipu, reads := range [][]ir.ID{{0}, {2}, {0, 3}} {
		p.Variables = append(p.Variables, ir.Variable{Role: ir.Weight, Value: ir.ID(ipu)})
		p.Ops = append(p.Ops, ir.Op{Site: ir.Site{In: reads}})
		p.Phases = append(p.Phases, ir.Phase{Start: ipu, End: ipu + 1, IPU: ipu})
	}
	m := &Machine{p: p, cfg: cfg}
	m.makeIPUs()
	t.Cleanup(m.Close)
	return m
}

func TestAWeightIsUpdatedByTheFirstIPUThatReadsIt(t *testing.T) {
	if got := threeIPUs(t, Config{}).updateIPUs().Of; !slices.Equal(got, []int{0, 2, 1}) {
		t.Errorf("the weights' homes are %v", got)
	}
}

// No share can end until all have begun.
func TestOverlappedUpdatesRunTogether(t *testing.T) {
	var begun sync.WaitGroup
	begun.Add(3)
	ended := make([]bool, 3)
	threeIPUs(t, Config{}).updateIPUs().Each(func(ipu int) {
		begun.Done()
		begun.Wait()
		ended[ipu] = true
	})
	if slices.Contains(ended, false) {
		t.Errorf("the shares that ended are %v", ended)
	}
}

func TestSerialUpdatesRunInTurn(t *testing.T) {
	var order []int
	threeIPUs(t, Config{SerialUpdate: true}).updateIPUs().Each(func(ipu int) { order = append(order, ipu) })
	if !slices.Equal(order, []int{0, 1, 2}) {
		t.Errorf("the shares ran in the order %v", order)
	}
}
