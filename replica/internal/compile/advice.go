package compile

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/replica/internal/ir"
)

// outOfMemory explains an IPU that overflows. Its tensors come largest first.
func outOfMemory(p *ir.Program, cfg Config, ipu int, tensors []tensorSize) error {
	m, t := p.Memory[ipu], cfg.Target
	var b strings.Builder
	fmt.Fprintf(&b, "the model does not fit IPU %d: it needs %d bytes (%s), and %d tiles of %s hold %d (%s)",
		ipu, m.Total(), size(m.Total()), t.Tiles, t.Name, t.Bytes(), size(t.Bytes()))
	fmt.Fprintf(&b, "\n  weights %s, gradients %s, optimizer state %s, activations %s, temporaries %s, code %s",
		size(m.Weights), size(m.Gradients), size(m.State), size(m.Activations), size(m.Temporaries), size(m.Code))
	if m.Reserved > 0 {
		fmt.Fprintf(&b, ", embedding tables %s", size(m.Reserved))
	}
	b.WriteString("\n  the largest tensors:")
	for _, tensor := range tensors[:min(len(tensors), 5)] {
		fmt.Fprintf(&b, "\n    %9s  %s", size(tensor.bytes), tensor.name)
	}
	b.WriteString("\n  what would help:")
	for _, line := range advice(p, cfg, m) {
		b.WriteString("\n    " + line)
	}
	return ir.Failf(ir.OutOfMemory, "", "%s", b.String())
}

// advice lists the options, not yet in use, that shrink a sizeable part of m.
func advice(p *ir.Program, cfg Config, m ir.Memory) []string {
	var lines []string
	add := func(applies bool, part int64, line string) {
		if applies && part*20 >= m.Total() {
			lines = append(lines, line)
		}
	}
	graph := m.Total() - m.Reserved
	pipelined := len(cfg.Stages) > 1
	add(len(cfg.Stages) < len(p.Layers), graph, "pipeline.stages: spread the layers over more IPUs")
	add(p.Training() && cfg.Recomputation == "none", m.Activations, "recomputation: standard keeps far fewer activations")
	add(p.Training() && pipelined && cfg.Schedule == "grouped", m.Activations, "pipeline.schedule: interleaved halves the stash")
	add(true, m.Activations, "a smaller micro batch, with more gradient_accumulation")
	add(cfg.Precision == "float32" || cfg.Precision == "mixed", m.Weights+m.Activations, "precision: float16 halves weights and activations")
	add(!cfg.Update.OffChip, m.State, "optimizer_location: off_chip moves the optimizer's state off the IPU")
	add(!cfg.Update.Shard && cfg.Update.Replicas > 1, m.State, "shard_optimizer: true divides the optimizer's state among the replicas")
	add(true, m.Temporaries, "available_memory_proportion: a lower value runs matmuls in smaller pieces")
	add(!cfg.Outlining, m.Code, "outlining: true shares repeated code")
	add(true, m.Reserved, "embedding.cache_mode: ddr or ssd keeps only some rows on the IPU, and more replicas share them")
	for _, whole := range ir.Targets() {
		add(whole.Name == cfg.Target.Name && whole.Tiles > cfg.Target.Tiles, m.Total(),
			fmt.Sprintf("tiles_per_ipu: the target has %d", whole.Tiles))
	}
	return lines
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
