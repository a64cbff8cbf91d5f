package compile

import (
	"cmp"
	"slices"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// tensorSize is a tensor that takes memory on an IPU.
type tensorSize struct {
	name  string
	bytes int64
}

// memoryPlan adds up what each IPU holds at its peak. Unlike the arena, it counts the device's types.
type memoryPlan struct {
	p       *ir.Program
	cfg     Config
	tensors [][]tensorSize
	// home is the IPU that updates each variable: the first that reads it.
	home map[ir.ID]int
}

// planMemory fills in the program's memory and update cycles, and fails if an IPU overflows.
func planMemory(p *ir.Program, buffers []*buffer, cfg Config) error {
	p.Memory = make([]ir.Memory, cfg.IPUs)
	p.Memory[0].Reserved = cfg.Reserved
	for ipu, size := range codeBytes(p, cfg) {
		p.Memory[ipu].Code = size
	}
	plan := &memoryPlan{p: p, cfg: cfg, tensors: make([][]tensorSize, cfg.IPUs), home: map[ir.ID]int{}}
	plan.countPersistent(buffers)
	plan.countScratch(buffers)
	if p.Training() {
		if err := plan.countUpdate(); err != nil {
			return err
		}
	}
	for ipu, m := range p.Memory {
		if m.Total() > cfg.Target.Bytes() {
			slices.SortStableFunc(plan.tensors[ipu], func(x, y tensorSize) int { return cmp.Compare(y.bytes, x.bytes) })
			return outOfMemory(p, cfg, ipu, plan.tensors[ipu])
		}
	}
	return nil
}

func (plan *memoryPlan) count(ipu int, account *int64, name string, bytes int64) {
	*account += bytes
	plan.tensors[ipu] = append(plan.tensors[ipu], tensorSize{name, bytes})
}

// countPersistent counts variables, extra accumulators and stashes, on each IPU that touches them.
func (plan *memoryPlan) countPersistent(buffers []*buffer) {
	p := plan.p
	accumulators := map[ir.ID]ir.Accumulator{}
	for _, acc := range p.Accumulators {
		accumulators[acc.Value] = acc
	}
	for _, b := range buffers {
		acc, isAccumulator := accumulators[b.root]
		if b.scratch() || acc.First {
			continue
		}
		if len(b.phases) > 0 {
			plan.home[b.root] = p.Phases[b.phases[0]].IPU
		}
		value := p.Values[b.root]
		for ipu := range p.Memory {
			phases := slices.DeleteFunc(slices.Clone(b.phases), func(n int) bool { return p.Phases[n].IPU != ipu })
			switch m := &p.Memory[ipu]; {
			case len(phases) == 0 && ipu != plan.home[b.root]:
			case isAccumulator:
				plan.count(ipu, &m.Gradients, value.Name, value.Bytes())
			case b.resident:
				plan.count(ipu, &m.Weights, value.Name, value.Bytes())
			default:
				plan.count(ipu, &m.Activations, value.Name+" (stashed)", value.Bytes()*int64(copies(p, phases)))
			}
		}
	}
}

// countScratch finds the op at which each IPU's live activations and temporaries are largest.
func (plan *memoryPlan) countScratch(buffers []*buffer) {
	p := plan.p
	change := make([]int64, len(p.Ops)+1)
	for _, b := range buffers {
		if b.scratch() {
			change[b.first] += p.Values[b.root].Bytes()
			change[b.last+1] -= p.Values[b.root].Bytes()
		}
	}
	peak, peakAt := make([]int64, len(p.Memory)), slices.Repeat([]int{-1}, len(p.Memory))
	var live int64
	for i := range p.Ops {
		live += change[i]
		ipu, temporary := plan.cfg.Stages[p.Ops[i].Stage].IPU, ops.Op{Op: &p.Ops[i], Graph: &p.Graph}.Cost().Temporary
		if live+temporary > peak[ipu] {
			peak[ipu], peakAt[ipu], p.Memory[ipu].Temporaries = live+temporary, i, temporary
		}
	}
	for _, b := range buffers {
		if !b.scratch() {
			continue
		}
		if ipu := p.Phases[b.phases[0]].IPU; b.first <= peakAt[ipu] && peakAt[ipu] <= b.last {
			plan.count(ipu, &p.Memory[ipu].Activations, p.Values[b.root].Name, p.Values[b.root].Bytes())
		}
	}
}

// stagingShare caps the buffer through which an update streams, as a fraction of the IPU.
const stagingShare = 64

// countUpdate counts the optimizer's memory and cycles.
func (plan *memoryPlan) countUpdate() error {
	p, cfg := plan.p, plan.cfg
	layout, err := UpdatePlan(&p.Graph, cfg.Update)
	if err != nil {
		return err
	}
	if cfg.Update.Overlap && cfg.Update.Replicas > 1 && layout.Buckets() == 1 {
		p.Notices = append(p.Notices, "overlap_collectives has no effect, as all gradients fit one bucket; lower max_cross_replica_sum_buffer_size")
	}
	staging := make([]int64, len(p.Memory))
	for n, i := range p.Weights() {
		v := p.Variables[i].Value
		ipu, name, need := plan.home[v], p.Values[v].Name, layout.Memory(n)
		m := &p.Memory[ipu]
		plan.count(ipu, &m.Gradients, name+" (gradient)", int64(need.Accumulator))
		plan.count(ipu, &m.State, name+" (optimizer state)", int64(need.OnChip))
		m.Remote += int64(need.Remote)
		staging[ipu] = max(staging[ipu], min(int64(need.Accumulator+need.Remote), cfg.Target.Bytes()/stagingShare))
	}
	for ipu := range p.Memory {
		if cfg.UpdateSchedule == "overlap_cycles" {
			staging[ipu] *= 2
		}
		p.Memory[ipu].Temporaries += staging[ipu]
	}
	p.UpdateCycles = updateCycles(p.Memory, cfg)
	return nil
}
