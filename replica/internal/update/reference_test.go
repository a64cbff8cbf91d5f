package update

import (
	"fmt"
	"math"
	"os"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// The files come from scripts/make_optimizer_reference.py.
func TestMatchesPyTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/cases.json")
	must.Do(t, err)
	var cases map[string]optimizer.Config
	must.Do(t, yaml.Unmarshal(text, &cases))
	file, err := safetensors.Open("testdata/pytorch.safetensors")
	must.Do(t, err)
	defer file.Close()
	read := func(name string) []float32 {
		tensor, err := file.Read(name)
		must.Do(t, err)
		values := make([]float32, tensor.Len())
		for i := range values {
			values[i] = float32(tensor.At(i))
		}
		return values
	}
	tensors := []Tensor{{Name: "body.weight", Len: 600}, {Name: "body.bias", Len: 10}, {Name: "head.weight", Len: 257}}
	var gradients [][]float32
	for _, tensor := range tensors {
		gradients = append(gradients, read("gradients/"+tensor.Name))
	}

	for name, o := range cases {
		for _, layout := range []Config{{Replicas: 1}, {Replicas: 3, MicroBatches: 2, Shard: true, OffChip: true}} {
			t.Run(fmt.Sprintf("%s/%d", name, layout.Replicas), func(t *testing.T) {
				layout.Optimizer, layout.Tensors = o, tensors
				j := startJob(t, layout, 1)
				defer j.close()
				for i, tensor := range tensors {
					j.setWeights(i, read("start/"+tensor.Name))
				}
				j.gradient = func(g []float32, tensor, step, _, rank int) {
					offset := float32(2*rank + 1 - layout.Replicas) // averages to zero
					for i := range g {
						g[i] = (gradients[tensor][step*len(g)+i] + offset) / 256
					}
				}
				j.run(20)
				for i, tensor := range tensors {
					within(t, tensor.Name, j.replicas[layout.Replicas-1].Weights(i), read(name+"/"+tensor.Name), 1e-5)
				}
			})
		}
	}
}

// exact is one tensor under the rules that PyTorch lacks, in float64.
type exact struct{ w, m, v, b []float64 }

func newExact(w []float32, o optimizer.Config) *exact {
	n := len(w)
	e := &exact{make([]float64, n), make([]float64, n), make([]float64, n), make([]float64, n)}
	for i := range w {
		e.w[i] = float64(w[i])
		if o.TFVariant {
			e.v[i] = 1
		}
	}
	return e
}

func (e *exact) adamLike(o optimizer.Config, v optimizer.Values, g []float64, t, lr float64) {
	b1, b2 := v.Betas[0], v.Betas[1]
	y := make([]float64, len(g))
	for i := range g {
		e.m[i] = b1*e.m[i] + (1-b1)*g[i]
		e.v[i] = b2*e.v[i] + (1-b2)*g[i]*g[i]
		m, s := e.m[i], e.v[i]
		if o.BiasCorrection == nil || *o.BiasCorrection {
			m, s = m/(1-math.Pow(b1, t)), s/(1-math.Pow(b2, t))
		}
		y[i] = m/(math.Sqrt(s)+*v.Eps) + *v.WeightDecay*e.w[i]
	}
	if weights := min(norm(e.w), *v.MaxWeightNorm); o.Type == optimizer.LAMB && weights > 0 && norm(y) > 0 {
		lr *= weights / norm(y)
	}
	for i := range y {
		e.w[i] -= lr * y[i]
	}
}

func (e *exact) tensorFlowRMSProp(o optimizer.Config, v optimizer.Values, g []float64, lr float64) {
	for i := range g {
		u, alpha := g[i]+*v.WeightDecay*e.w[i], *v.Alpha
		e.v[i] = alpha*e.v[i] + (1-alpha)*u*u
		if o.Centered {
			e.m[i] = alpha*e.m[i] + (1-alpha)*u
		}
		e.b[i] = *v.Momentum*e.b[i] + lr*u/math.Sqrt(e.v[i]-e.m[i]*e.m[i]+*v.Eps)
		e.w[i] -= e.b[i]
	}
}

func norm(tensors ...[]float64) float64 {
	var sum float64
	for _, values := range tensors {
		for _, x := range values {
			sum += x * x
		}
	}
	return math.Sqrt(sum)
}

// meanGradients returns a step's gradients, averaged over some replicas and all micro batches.
func (j *job) meanGradients(step int, ranks ...int) [][]float64 {
	mean := make([][]float64, len(j.cfg.Tensors))
	for i, tensor := range j.cfg.Tensors {
		mean[i] = make([]float64, tensor.Len)
		g := make([]float32, tensor.Len)
		for _, rank := range ranks {
			for micro := range j.cfg.MicroBatches {
				j.gradient(g, i, step, micro, rank)
				for k := range g {
					mean[i][k] += float64(g[k]) / float64(len(ranks)*j.cfg.MicroBatches)
				}
			}
		}
	}
	return mean
}

func TestMatchesTheFormulasInFloat64(t *testing.T) {
	const common = `, max_grad_norm: 0.9, schedule: {type: cosine, warmup_steps: 3, total_steps: 20}`
	for _, text := range []string{
		`type: lamb`,
		`type: lamb, lr: 0.02, weight_decay: 0.1, groups: [{match: c, max_weight_norm: 2}, {match: b, weight_decay: 0}]` + common,
		`type: lamb, lr: 0.02, bias_correction: false, betas: [0.8, 0.9], eps: 1e-3`,
		`type: adamw, bias_correction: false`,
		`type: rmsprop, tf_variant: true`,
		`type: rmsprop, tf_variant: true, centered: true, momentum: 0.9, alpha: 0.7, eps: 1e-3, weight_decay: 0.01, groups: [{match: b, momentum: 0}]` + common,
	} {
		t.Run(text, func(t *testing.T) {
			o := parse(t, "{"+text+"}")
			j := startJob(t, Config{Optimizer: o, Tensors: tensorsOf(1000, 10, 513), Replicas: 3, MicroBatches: 2, Shard: true}, 1)
			defer j.close()
			j.setWeights(1, make([]float32, 10)) // a norm of 0, as biases start with
			var want []*exact
			for i := range j.cfg.Tensors {
				want = append(want, newExact(j.replicas[0].Weights(i), o))
			}
			for step := range 20 {
				gradients := j.meanGradients(step, 0, 1, 2)
				n := norm(gradients...)
				for i, g := range gradients {
					for k := range g {
						if o.MaxGradNorm > 0 {
							g[k] *= o.MaxGradNorm / max(o.MaxGradNorm, n)
						}
					}
					v := o.ValuesFor(j.cfg.Tensors[i].Name)
					if lr := *v.LR * o.Schedule.Factor(step+1); o.TFVariant {
						want[i].tensorFlowRMSProp(o, v, g, lr)
					} else {
						want[i].adamLike(o, v, g, float64(step+1), lr)
					}
				}
			}
			j.run(20)
			for i := range want {
				within(t, j.cfg.Tensors[i].Name, j.replicas[2].Weights(i), want[i].w, 1e-5)
			}
		})
	}
}
