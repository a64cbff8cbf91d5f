package trained

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/device"
	"github.com/polaunch/polaunch/worker/internal/models"
)

// Generation is worker.Generation, which documents the fields.
type Generation struct {
	From, Prompt string
	Tokens       int
	Temperature  float64
	Seed         uint64
}

// Generate writes the prompt, then each new token as it is drawn, then a line end.
func Generate(ctx context.Context, w io.Writer, g Generation) error {
	switch {
	case g.From == "" || g.Prompt == "":
		return fault.Inputf("generate needs --from RUN_DIR and --prompt TEXT")
	case g.Tokens < 0:
		return fault.Inputf("--tokens is %d, and must not be negative", g.Tokens)
	case !(g.Temperature >= 0) || math.IsInf(g.Temperature, 0):
		return fault.Inputf("--temperature is %v, and must be 0 or more", g.Temperature)
	}
	r, err := open(g.From, config.GPT2)
	if err != nil {
		return err
	}
	window, err := r.tokenize(g.Prompt)
	if err != nil {
		return err
	}
	d, err := r.newDecoder()
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(g.Seed, 0))
	window = window[max(0, len(window)-d.Context):]
	_, err = io.WriteString(w, g.Prompt)
	for i := 0; i < g.Tokens && err == nil && ctx.Err() == nil; i++ {
		// Positions are absolute, so the cache cannot slide. A full one is made again without its earlier half.
		if len(window) > d.Context {
			window, d.length = window[max(1, d.Context/2):], 0
		}
		logits := d.extend(window[d.length:])
		if !kernel.Best().Finite(logits) {
			return fault.Inputf("%s: the model gives scores that are not finite", g.From)
		}
		token := draw(logits, g.Temperature, random.Float64())
		if window = append(window, token); r.schema.TokenIDs {
			_, err = fmt.Fprint(w, " ", token)
		} else {
			_, err = w.Write([]byte{byte(token)})
		}
	}
	if err == nil {
		_, err = io.WriteString(w, "\n")
	}
	return cmp.Or(err, ctx.Err())
}

func (r run) tokenize(prompt string) (tokens []int, err error) {
	if !r.schema.TokenIDs {
		for _, b := range []byte(prompt) {
			tokens = append(tokens, int(b))
		}
		return tokens, nil
	}
	for _, word := range strings.FieldsFunc(prompt, func(r rune) bool { return strings.ContainsRune(" ,[]\t\n", r) }) {
		id, err := strconv.Atoi(word)
		if tokens = append(tokens, id); err != nil || id < 0 || id >= r.schema.Vocabulary {
			tokens = nil
			break
		}
	}
	if tokens == nil {
		err = fault.Inputf("--prompt: this model was trained on token ids, so give ids from 0 to %d with spaces between them", r.schema.Vocabulary-1)
	}
	return tokens, err
}

func (r run) newDecoder() (*decoder, error) {
	// The graph names the weights and their shapes.
	r.config.MicroBatch = 1
	graph, _, err := device.CompileForward(r.config, models.Builtin(&r.config.Model, r.schema), config.Inference, 1)
	if err != nil {
		return nil, err
	}
	_, weights := graph.EmptyWeights()
	d := &decoder{Model: r.config.Model, weights: map[string][]float32{}}
	for _, w := range weights {
		d.weights[w.Name] = w.Float32
	}
	return d, r.readWeights(graph, weights)
}

// draw returns the token on which a uniform number from 0 to 1 falls, or at a temperature of 0 the likeliest.
func draw(logits []float32, temperature, uniform float64) int {
	top := slices.Max(logits)
	if temperature == 0 {
		return slices.Index(logits, top)
	}
	sums, sum := make([]float64, len(logits)), 0.0
	for i, logit := range logits {
		sum += math.Exp(float64(logit-top) / temperature)
		sums[i] = sum
	}
	return slices.IndexFunc(sums, func(below float64) bool { return below > uniform*sum || below == sum })
}
