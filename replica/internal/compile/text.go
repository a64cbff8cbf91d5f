package compile

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// Text lists the variables, then each phase's ops with the line that built them.
func Text(p *ir.Program) string {
	var b strings.Builder
	for _, v := range p.Variables {
		fmt.Fprintf(&b, "%s %s  # %s\n", v.Role, declare(p, v.Value), p.Values[v.Value].Name)
	}
	for i, phase := range p.Phases {
		fmt.Fprintf(&b, "phase %d on IPU %d, from tick %d, about %d cycles\n", i, phase.IPU, phase.Tick, phase.Cycles)
		for _, op := range p.Ops[phase.Start:phase.End] {
			fmt.Fprintf(&b, "  %s\n", line(p, op))
		}
	}
	return b.String()
}

func declare(p *ir.Program, v ir.ID) string { return fmt.Sprintf("%%%d:%v", v, p.Values[v].Type) }

func line(p *ir.Program, op ir.Op) string {
	var words []string
	for _, v := range op.Out {
		words = append(words, declare(p, v))
	}
	if len(op.Out) > 0 {
		words = append(words, "=")
	}
	words = append(words, string(op.Kind))
	for _, v := range op.In {
		words = append(words, fmt.Sprintf("%%%d", v))
	}
	if attrs, err := json.Marshal(op.Attrs); err == nil && len(attrs) > len("{}") {
		words = append(words, strings.ReplaceAll(string(attrs), `"`, ""))
	}
	if len(op.Out) > 0 && !ops.Is(op.Kind, ops.View) && p.Places[op.Out[0]].Root != op.Out[0] {
		words = append(words, "in-place")
	}
	if op.Recomputed {
		words = append(words, "recomputed")
	}
	return strings.TrimSpace(fmt.Sprintf("%s  # %s %s", strings.Join(words, " "), op.Name, op.Source))
}
