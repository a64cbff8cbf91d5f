package update

import (
	"strings"
	"testing"
)

func TestOnlyVariableValuesMayChange(t *testing.T) {
	const base = `type: adamw, variable: [eps, loss_scaling]`
	for text, want := range map[string]string{
		base + `, lr: 5, eps: 1, loss_scaling: 8, schedule: {warmup_steps: 3}`: "",
		base + `, weight_decay: 0.01, bias_correction: true`:                   "", // the defaults, written out
		base + `, weight_decay: 0`:                                             "weight_decay is a constant",
		base + `, betas: [0.5, 0.5]`:                                           "betas is a constant",
		base + `, max_grad_norm: 1`:                                            "max_grad_norm is a constant",
		base + `, loss_scaling: auto`:                                          "loss_scaling is a constant",
		base + `, groups: [{match: a}]`:                                        "groups is a constant",
		base + `, lr: -1`:                                                      "lr is -1",
		`type: adamw`:                                                          "variable is compiled in",
		`type: adam, variable: [eps, loss_scaling]`:                            "type is a constant",
	} {
		err := checkChange(parse(t, "{"+base+"}"), parse(t, "{"+text+"}"))
		if (want == "") != (err == nil) || err != nil && !strings.HasPrefix(err.Error(), "optimizer."+want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAGroupsVariableValuesMayChangeToo(t *testing.T) {
	group := func(values string) string {
		return "{type: adam, variable: [eps], groups: [{match: a, " + values + "}]}"
	}
	old := parse(t, group("lr: 1"))
	if err := checkChange(old, parse(t, group("eps: 2, betas: [0.9, 0.999]"))); err != nil {
		t.Error(err)
	}
	if checkChange(old, parse(t, group("weight_decay: 2"))) == nil {
		t.Error("a group's constant was changed")
	}
}
