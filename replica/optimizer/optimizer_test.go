package optimizer_test

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/replica/optimizer"
)

func parse(t *testing.T, text string) optimizer.Config {
	t.Helper()
	var c optimizer.Config
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

// refused checks that err is a KeyError that starts with want, or nil if want is empty.
func refused(t *testing.T, text string, err error, want string) {
	t.Helper()
	_, isKeyError := errors.AsType[*optimizer.KeyError](err)
	if (want == "") != (err == nil) || err != nil && (!isKeyError || !strings.HasPrefix(err.Error(), want)) {
		t.Errorf("%s: got %v, want %q", text, err, want)
	}
}

func TestValidate(t *testing.T) {
	for text, want := range map[string]string{
		`type: sgd, lr: 0`: "",
		`type: lamb, bias_correction: false, max_weight_norm: 10, variable: [betas, max_grad_norm]`: "",
		`type: adamv`:                                               `type "adamv" is not one of sgd, adam, adamw, lamb, rmsprop, adagrad, lazy_adam; did you mean adam`,
		`lr: 1`:                                                     `type "" is not one of`,
		`type: adam, momentum: 0.9`:                                 "momentum does not apply to adam, which takes lr, betas",
		`type: adam, bias_correction: true`:                         "bias_correction does not apply to adam",
		`type: lazy_adam, weight_decay: 0.1`:                        "weight_decay does not apply to lazy_adam",
		`type: sgd, betas: [0.9, 0.9]`:                              "betas does not apply to sgd",
		`type: sgd, lr: .nan`:                                       "lr is NaN, but must be finite",
		`type: sgd, lr: 1e40`:                                       "lr is 1e+40",
		`type: sgd, max_grad_norm: -1`:                              "max_grad_norm is -1",
		`type: sgd, dampening: 1`:                                   "dampening is 1, but must be at least 0 and below 1",
		`type: adam, betas: [0.9]`:                                  "betas is [0.9], but must be two numbers",
		`type: adam, betas: [0.9, 1]`:                               "betas is [0.9 1]",
		`type: sgd, dampening: 0.5`:                                 "dampening needs a momentum",
		`type: sgd, schedule: {total_steps: 5}`:                     "schedule.total_steps needs schedule.type linear or cosine",
		`type: sgd, nesterov: true`:                                 "nesterov needs a momentum",
		`type: sgd, velocity_type: float16`:                         "velocity_type needs a momentum",
		`type: adam, accumulator_type: half`:                        `accumulator_type "half" is not one of float32, float16`,
		`type: adam, variable: [momentum]`:                          `variable "momentum" is not one of`,
		`type: adam, groups: [{lr: 1}]`:                             `groups.0.match is ""`,
		`type: adam, groups: [{match: "a["}]`:                       `groups.0.match is "a["`,
		`type: adam, groups: [{match: a}, {match: b, eps: -1}]`:     "groups.1.eps is -1",
		`type: sgd, combined_accumulator: true, max_grad_norm: 1`:   "max_grad_norm cannot be used with combined_accumulator",
		`type: sgd, combined_accumulator: true, loss_scaling: auto`: "loss_scaling auto cannot be used",
		`type: sgd, schedule: {type: cosin}`:                        `schedule.type "cosin" is not one of`,
		`type: sgd, schedule: {type: step}`:                         "schedule.step_size must be at least 1",
		`type: sgd, schedule: {type: cosine, gamma: 0.5}`:           "schedule.gamma needs schedule.type step",
		`type: sgd, schedule: {warmup_steps: -1}`:                   "schedule.warmup_steps is -1",
	} {
		refused(t, text, parse(t, text).Validate(), want)
	}
}

func TestCheckGroups(t *testing.T) {
	for text, want := range map[string]string{
		`groups: [{match: "*.bias"}, {match: "*"}]`: "",
		`groups: [{match: "*"}, {match: "*.bias"}]`: `groups.1.match is "*.bias", but earlier groups take`,
		`groups: [{match: bias}]`:                   `groups.0.match is "bias", which matches no tensor; they have names such as a.weight, a.bias`,
	} {
		refused(t, text, parse(t, text).CheckGroups([]string{"a.weight", "a.bias"}), want)
	}
}

func TestAPatternCrossesSlashes(t *testing.T) {
	c := parse(t, `type: sgd, groups: [{match: "*.bias", lr: 5}, {match: "enc/*", lr: 7}]`)
	if bias, weight := *c.ValuesFor("enc/0.bias").LR, *c.ValuesFor("enc/0/w").LR; bias != 5 || weight != 7 {
		t.Errorf("the rates are %v and %v", bias, weight)
	}
}

func TestSurvivesYAMLAndJSON(t *testing.T) {
	for _, text := range []string{
		`type: sgd`,
		`type: adamw, weight_decay: 0, bias_correction: false, loss_scaling: 0.5, groups: [{match: "*", lr: 0}]`,
		`type: adam, loss_scaling: Auto, betas: [0, 0.5], schedule: {type: step, step_size: 3}, variable: [eps]`,
	} {
		want := parse(t, text)
		var fromYAML, fromJSON optimizer.Config
		asYAML, err1 := yaml.Marshal(want)
		asJSON, err2 := json.Marshal(want)
		if err := errors.Join(err1, err2, yaml.Unmarshal(asYAML, &fromYAML), json.Unmarshal(asJSON, &fromJSON)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(fromYAML, want) || !reflect.DeepEqual(fromJSON, want) {
			t.Errorf("%s changed on its way through\n%s\nor\n%s", text, asYAML, asJSON)
		}
	}
}

func TestLossScalingRefusesOtherText(t *testing.T) {
	for _, text := range []string{"0", "-1", "dynamic", ".inf", "true"} {
		var c optimizer.Config
		if err := yaml.Unmarshal([]byte("loss_scaling: "+text), &c); err == nil {
			t.Errorf("loss_scaling: %s was read as %v", text, c.LossScaling)
		}
	}
}

func TestScheduleFactor(t *testing.T) {
	for text, want := range map[string][]float64{
		`warmup_steps: 4`: {0.25, 0.5, 0.75, 1, 1, 1},
		`type: linear, warmup_steps: 2, total_steps: 4, final_factor: 0.5`: {0.5, 1, 1, 0.75, 0.5, 0.5},
		`type: cosine, total_steps: 3`:                                     {1, 0.75, 0.25, 0, 0},
		`type: cosine, warmup_steps: 4, total_steps: 2`:                    {0.25, 0.5, 0.75, 1, 1, 0},
		`type: step, step_size: 2`:                                         {1, 1, 0.1, 0.1, 0.01},
	} {
		schedule := parse(t, "schedule: {"+text+"}").Schedule
		if got := schedule.Factor(0); got != want[0] {
			t.Errorf("%s: step 0 has %v", text, got)
		}
		for i, factor := range want {
			if got := schedule.Factor(i + 1); math.Abs(got-factor) > 1e-12 {
				t.Errorf("%s: step %d has %v, want %v", text, i+1, got, factor)
			}
		}
	}
}
