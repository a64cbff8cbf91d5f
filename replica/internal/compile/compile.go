package compile

import (
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// Config holds the checked options that shape a program. Its words are those of the options.
type Config struct {
	Target ir.Target
	IPUs   int
	// Reserved is memory on IPU 0 that something outside the graph takes.
	Reserved int64

	Precision string
	KeepWide  []string

	// StageStarts names the first layer of each later stage. If empty, the stages are balanced.
	StageStarts    []string
	Stages         []Stage
	Schedule       string
	UpdateSchedule string
	Recomputation  string
	Proportions    []float64 // for each IPU

	Patterns string
	// Observed is set when traps or dumps look at each op, which rules out fusing and overwriting.
	Observed         bool
	MergeInfeeds     bool
	Outlining        bool
	OutlineThreshold float64

	// Update describes the weight update, but for its tensors, which [UpdatePlan] adds.
	Update update.Config
}

// Stage is the placement of one pipeline stage.
type Stage struct {
	IPU          int
	HalfPartials bool
}

// Compile leaves source as it is.
func Compile(source *ir.Graph, cfg Config) (*ir.Program, error) {
	p := &ir.Program{Graph: *source.Clone()}
	g := &p.Graph
	if err := checkGroups(g, cfg.Update.Replicas); err != nil {
		return nil, err
	}
	applyPrecision(g, cfg.Precision, cfg.KeepWide)
	stageOf, err := cutStages(g, cfg)
	if err != nil {
		return nil, err
	}
	if err := ops.Differentiate(g); err != nil {
		return nil, err
	}
	addOutfeeds(g)
	prune(g)
	if !cfg.Observed {
		applyPatterns(g, cfg.Patterns)
	}
	for i := range g.Ops {
		g.Ops[i].Stage = stageOf[g.Ops[i].Layer]
	}
	if err := checkStatistics(g); err != nil {
		return nil, err
	}
	if !recompute(g, cfg.Recomputation) {
		p.Notices = append(p.Notices, "recomputation found nothing to recompute; it works between the layers that a graph marks")
	}
	addInfeeds(g, cfg.MergeInfeeds)
	splitProducts(g, cfg)
	cutPhases(p, cfg)
	outline(p, cfg)
	buffers := planArena(p, cfg)
	if err := planMemory(p, buffers, cfg); err != nil {
		return nil, err
	}
	return p, nil
}

// prune drops the ops whose results nothing needs.
func prune(g *ir.Graph) {
	needed := make([]bool, len(g.Values))
	for _, a := range g.Accumulators {
		needed[a.Value] = true
	}
	next := len(g.Ops)
	for i := next - 1; i >= 0; i-- {
		op := g.Ops[i]
		keep := ops.Is(op.Kind, ops.Effects)
		for _, v := range op.Out {
			keep = keep || needed[v]
		}
		if !keep {
			continue
		}
		for _, v := range op.In {
			needed[v] = true
		}
		next--
		g.Ops[next] = op
	}
	g.Ops = g.Ops[next:]
}
