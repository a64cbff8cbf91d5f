package update

import (
	"slices"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// chunkLen keeps a chunk's weights, gradient and staged state in the L2 cache,
// so that widening and rounding cost no further trips to memory.
const chunkLen = 32 * blockLen

// chunk is the unit of the update's work: a span with its state.
type chunk struct {
	span
	stores [slotCount]store
}

// newChunks allocates the state of the spans that this replica holds.
func (u *Updater) newChunks() {
	spans := u.plan.held(u.group.Rank())
	slices.SortFunc(spans, compareSpans)
	for _, s := range spans {
		for done := 0; done < s.len; done += chunkLen {
			c := chunk{span: span{tensor: s.tensor, group: s.group, offset: s.offset + done, len: min(chunkLen, s.len-done)}}
			if u.plan.Combined() {
				c.stores[velocity].wide = u.plan.of(u.gradients, c.span)
			} else {
				for kind, slot := range u.plan.tensors[s.tensor].slots {
					c.stores[kind] = newStore(kind, slot, c.len)
				}
			}
			u.chunks = append(u.chunks, c)
		}
	}
}

func (u *Updater) startSquaresAtOne() {
	for i := range u.chunks {
		c := &u.chunks[i]
		c.stores[secondMoment].write(u.kernels, slices.Repeat([]float32{1}, c.len), 0, kernel.Rounding{Format: kernel.Float16})
	}
}

// runRule runs the tensor's rule on a chunk.
func (u *Updater) runRule(t *threadpool.Thread, c *chunk) {
	var state [slotCount][]float32
	for kind := range c.stores {
		s := &c.stores[kind]
		if state[kind] = s.wide; s.streamed {
			state[kind] = t.Buffer(slotCount * chunkLen)[kind*chunkLen:][:c.len]
			s.read(u.kernels, state[kind], 0)
		}
	}
	u.rules[c.tensor].run(u.kernels, u.optimizer.Type, u.plan.of(u.weights, c.span), u.plan.of(u.gradients, c.span), &state)
	for kind := range c.stores {
		if s := &c.stores[kind]; s.streamed {
			u.noteOverflow(s.write(u.kernels, state[kind], 0, u.stateRounding(c, kind)))
		}
	}
	if u.halfCombined() {
		u.noteOverflow(u.kernels.Round(state[velocity], state[velocity], u.stateRounding(c, velocity)))
	}
	if u.optimizer.Type != optimizer.LAMB {
		u.roundWeights(c)
	}
}

// runDirection is LAMB's second pass over a chunk.
func (u *Updater) runDirection(_ *threadpool.Thread, c *chunk) {
	w := u.plan.of(u.weights, c.span)
	u.kernels.AddScaled(w, w, u.plan.of(u.gradients, c.span), float32(-u.rules[c.tensor].rate))
	u.roundWeights(c)
}

func (u *Updater) roundWeights(c *chunk) {
	if format := u.plan.tensors[c.tensor].Half; format != 0 {
		w := u.plan.of(u.weights, c.span)
		u.noteOverflow(u.kernels.Round(w, w, u.rounding(random.RoundWeights, c.tensor, format).From(u.first(c))))
	}
}

func (u *Updater) stateRounding(c *chunk, kind int) kernel.Rounding {
	r := u.rounding(random.RoundState, c.tensor, kernel.Float16).From(u.first(c))
	r.Stream = r.Stream.Sub(uint64(kind))
	return r
}

// first returns the index of a chunk's first element, counting all groups' values.
func (u *Updater) first(c *chunk) int { return c.group*u.plan.tensors[c.tensor].Len + c.offset }

// rounding is keyed by nothing that differs between replicas, or they would drift apart.
func (u *Updater) rounding(purpose random.Purpose, tensor int, format kernel.Half) kernel.Rounding {
	r := format.OnDevice(u.plan.cfg.NaNOnOverflow)
	r.Stochastic, r.Stream = u.plan.cfg.StochasticRounding, random.New(u.seed, purpose, uint64(u.step), u.plan.tensors[tensor].ID)
	return r
}

func (u *Updater) noteOverflow(overflowed bool) {
	if overflowed {
		u.overflowed.Store(true)
	}
}
