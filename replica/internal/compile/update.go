package compile

import (
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// UpdatePlan lays out the update of a training graph's weights.
func UpdatePlan(g *ir.Graph, cfg update.Config) (*update.Plan, error) {
	for _, i := range g.Weights() {
		v, value := g.Variables[i], g.Values[g.Variables[i].Value]
		cfg.Tensors = append(cfg.Tensors, update.Tensor{
			Name: value.Name, Len: value.Shape.Len(), ID: random.ID(value.Name), Half: ops.Format(value.DType), Groups: v.Group,
		})
	}
	plan, err := update.NewPlan(cfg)
	if err != nil {
		return nil, ir.Failf(ir.Misuse, "", "%w", err)
	}
	return plan, nil
}

// updateCycles estimates one weight update over all of a replica's IPUs.
func updateCycles(memory []ir.Memory, cfg Config) (total int64) {
	replicas := int64(cfg.Update.Replicas)
	for _, m := range memory {
		touched := m.Weights + m.Gradients + m.State + m.Remote
		work := ops.Cost{Syncs: 1, Exchange: touched}.Cycles(cfg.Target, false)
		transfers := ops.Cost{Host: 2 * m.Remote, Link: 2 * m.Gradients * (replicas - 1) / replicas}.Cycles(cfg.Target, false)
		switch cfg.UpdateSchedule {
		case "serial":
			total += work + transfers
		case "overlap_memory":
			total = max(total, work+transfers)
		default:
			total = max(total, work, transfers)
		}
	}
	return total
}

func checkGroups(g *ir.Graph, replicas int) error {
	check := func(name, source string, groups ir.Grouping) error {
		if groups.Size < 0 || groups.Size > 0 && replicas%groups.Size != 0 {
			return ir.Failf(ir.Misuse, source, "%s: groups of %d do not divide %d replicas", name, groups.Size, replicas)
		}
		return nil
	}
	for _, v := range g.Variables {
		if err := check(g.Values[v.Value].Name, "", v.Group); err != nil {
			return err
		}
	}
	for _, op := range g.Ops {
		if err := check(op.Name, op.Source, op.Group); err != nil {
			return err
		}
	}
	return nil
}
