package trained

import (
	"fmt"
	"math"
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// decoder is the forward pass of models' gpt2 in float32, with a key-value cache. It
// keeps each layer's keys and values of the tokens so far, so that a new token costs one row.
type decoder struct {
	config.Model
	weights      map[string][]float32
	keys, values [][]float32 // for each layer, [length, width]
	length       int
	scratch      kernel.Scratch
}

// extend appends tokens, which must fit the context, and returns the logits of the token after them.
func (d *decoder) extend(tokens []int) []float32 {
	k, width := kernel.Best(), d.Width
	if d.keys == nil {
		d.keys, d.values = make([][]float32, d.Layers), make([][]float32, d.Layers)
	}
	table, x := d.weights["transformer.wte.weight"], make([]float32, len(tokens)*width)
	for i, token := range tokens {
		k.Add(x[i*width:][:width], table[token*width:][:width], d.weights["transformer.wpe.weight"][(d.length+i)*width:][:width])
	}
	for layer := range d.Layers {
		name := fmt.Sprint("transformer.h.", layer)
		mixed := d.attend(layer, d.dense(name+".attn.c_attn", d.normalize(name+".ln_1", x)))
		k.Add(x, x, d.dense(name+".attn.c_proj", mixed))
		wide := d.dense(name+".mlp.c_fc", d.normalize(name+".ln_2", x))
		k.GELU(wide, wide)
		k.Add(x, x, d.dense(name+".mlp.c_proj", wide))
	}
	d.length += len(tokens)
	last, logits := d.normalize("transformer.ln_f", x[len(x)-width:]), make([]float32, len(table)/width)
	for token := range logits {
		logits[token] = k.Dot(last, table[token*width:][:width])
	}
	return logits
}

// attend takes each new token's query, key and value, side by side.
func (d *decoder) attend(layer int, rows []float32) []float32 {
	k, width, head := kernel.Best(), d.Width, d.Width/d.Heads
	keys, values := d.keys[layer][:d.length*width], d.values[layer][:d.length*width]
	scale := float32(1 / math.Sqrt(float64(head)))
	mixed, scores := make([]float32, 0, len(rows)/3), make([]float32, d.length, d.Context)
	for row := range slices.Chunk(rows, 3*width) {
		keys, values, scores = append(keys, row[width:2*width]...), append(values, row[2*width:]...), append(scores, 0)
		for at := 0; at < width; at += head {
			for t := range scores {
				scores[t] = scale * k.Dot(row[at:][:head], keys[t*width+at:][:head])
			}
			top, sum, out := slices.Max(scores), 0.0, mixed[len(mixed):len(mixed)+head]
			for t, score := range scores {
				weight := math.Exp(float64(score - top))
				k.AddScaled(out, out, values[t*width+at:][:head], float32(weight))
				sum += weight
			}
			k.DivScalar(out, out, float32(sum))
			mixed = mixed[:len(mixed)+head]
		}
	}
	d.keys[layer], d.values[layer] = keys, values
	return mixed
}

func (d *decoder) dense(name string, x []float32) []float32 {
	weight, bias := d.weights[name+".weight"], d.weights[name+".bias"]
	inputs := len(weight) / len(bias)
	rows := len(x) / inputs
	y := make([]float32, rows*len(bias))
	kernel.Best().MatMul(kernel.Product{
		C: kernel.Dense(y, rows, len(bias)), A: kernel.Dense(x, rows, inputs), B: kernel.Dense(weight, inputs, len(bias)), Bias: bias,
	}, &d.scratch)
	return y
}

func (d *decoder) normalize(name string, x []float32) []float32 {
	y := make([]float32, len(x))
	kernel.Best().LayerNorm(y, make([]float32, 2*len(x)/d.Width), x, d.weights[name+".weight"], d.weights[name+".bias"], 1e-5)
	return y
}
