package compile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// cutStages gives each layer's stage.
func cutStages(g *ir.Graph, cfg Config) ([]int, error) {
	layers := max(len(g.Layers), 1)
	if len(cfg.Stages) > layers {
		return nil, ir.Failf(ir.Misuse, "", "pipeline.stages: %d stages need as many layers, and the model has %d",
			len(cfg.Stages), layers)
	}
	starts, err := namedStarts(g, cfg.StageStarts)
	if err != nil {
		return nil, err
	}
	if len(starts) == 0 {
		starts = balancedStarts(layerBytes(g), len(cfg.Stages))
	}
	stageOf := make([]int, layers)
	for layer := range stageOf {
		stageOf[layer], _ = slices.BinarySearch(starts, layer+1)
	}
	return stageOf, nil
}

func namedStarts(g *ir.Graph, names []string) ([]int, error) {
	var starts []int
	previous := 0
	for _, name := range names {
		layer := slices.Index(g.Layers, name)
		if n, err := strconv.Atoi(name); err == nil && layer < 0 {
			layer = n
		}
		if layer < 0 || layer >= len(g.Layers) {
			return nil, ir.Failf(ir.Misuse, "", "pipeline.stages: %s is not one of the layers %s%s",
				name, strings.Join(g.Layers, ", "), suggest.Hint(name, g.Layers))
		}
		if layer <= previous {
			return nil, ir.Failf(ir.Misuse, "",
				"pipeline.stages: a cut before %s leaves a stage empty; list the first layer of each later stage, in order", name)
		}
		starts, previous = append(starts, layer), layer
	}
	return starts, nil
}

// layerBytes measures each layer by what its ops read and write, weights included.
func layerBytes(g *ir.Graph) []int64 {
	sizes := make([]int64, max(len(g.Layers), 1))
	for i := range g.Ops {
		sizes[g.Ops[i].Layer] += ops.Op{Op: &g.Ops[i], Graph: g}.Bytes()
	}
	return sizes
}

// balancedStarts cuts as near as it can to equal shares of the total, leaving no stage empty.
func balancedStarts(sizes []int64, stages int) []int {
	var total, before int64
	for _, size := range sizes {
		total += size
	}
	var starts []int
	for layer, size := range sizes {
		cutsLeft := stages - 1 - len(starts)
		due := before+size/2 >= total*int64(len(starts)+1)/int64(stages)
		if layer > 0 && cutsLeft > 0 && (due || len(sizes)-layer == cutsLeft) {
			starts = append(starts, layer)
		}
		before += size
	}
	return starts
}

// checkStatistics refuses running statistics that two stages would move at the same time.
func checkStatistics(g *ir.Graph) error {
	stages := map[ir.ID]int{}
	for _, op := range g.Ops {
		if op.Kind != ops.TrackStatistics {
			continue
		}
		if stage, seen := stages[op.In[1]]; seen && stage != op.Stage {
			return ir.Failf(ir.Misuse, op.Source, "pipeline.stages: stages %d and %d both use the batch norm of %s; cut elsewhere",
				stage, op.Stage, g.Values[op.In[1]].Name)
		}
		stages[op.In[1]] = op.Stage
	}
	return nil
}

// cutPhases cuts the ops into each stage's forward and backward phase, and times them.
// The last stage turns round at once, so F stages of training make 2F-1 phases.
//
// Grouped starts a micro batch at every tick, so stage s holds 2(F-s)-1 of them.
// Interleaved starts one at every other tick and runs the backward phases in between, which holds F-s.
// Sequential starts one when the one before it is done.
func cutPhases(p *ir.Program, cfg Config) {
	last := len(cfg.Stages) - 1
	interleaved := cfg.Schedule == "interleaved" && p.Training() && last > 0
	for i, op := range p.Ops {
		tick := op.Stage
		if op.Backward && op.Stage < last {
			tick = 2*last - op.Stage
			if interleaved {
				tick++
			}
		}
		if n := len(p.Phases); n == 0 || p.Phases[n-1].Tick != tick {
			p.Phases = append(p.Phases, ir.Phase{Start: i, IPU: cfg.Stages[op.Stage].IPU, Tick: tick})
		}
		phase := &p.Phases[len(p.Phases)-1]
		phase.End = i + 1
		phase.Cycles += ops.Op{Op: &op, Graph: &p.Graph}.Cycles(cfg.Target)
	}
	p.Period = 1
	if interleaved {
		p.Period = 2
	} else if cfg.Schedule == "sequential" {
		p.Period = max(p.Ticks(1), 1)
	}
}

// minPiece is the least that a matmul's rows or columns are cut to, whatever memory it is allowed.
const minPiece = 16

// splitProducts sets each matmul's partials, and halves its rows or columns until its temporaries
// fit their share of the IPU. Its sums are never cut.
func splitProducts(g *ir.Graph, cfg Config) {
	for i := range g.Ops {
		op := ops.Op{Op: &g.Ops[i], Graph: g}
		if !op.IsMatMul() {
			continue
		}
		stage := cfg.Stages[op.Stage]
		op.HalfPartials = stage.HalfPartials && g.Values[op.Out[0]].DType.Half()
		limit := int64(cfg.Proportions[stage.IPU] * float64(cfg.Target.Bytes()))
		_, rows, _, columns := op.Product()
		for op.Cost().Temporary > limit && max(rows, columns) > minPiece {
			if rows >= columns {
				rows = (rows + 1) / 2
			} else {
				columns = (columns + 1) / 2
			}
			op.PieceRows, op.PieceColumns = rows, columns
		}
	}
}
