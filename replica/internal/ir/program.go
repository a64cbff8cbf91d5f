package ir

import (
	"encoding/json"
	"errors"
	"slices"
)

// Program is a compiled graph.
//
// Micro batch m passes through phase p at tick p.Tick + m×Period. Phases that share a tick run
// at the same time if they are on different IPUs, and a tick ends when all of them have.
// Without a pipeline there is one phase, and a tick is a micro batch.
type Program struct {
	Graph
	Phases []Phase
	Period int

	// Routines is the code, and Calls the order in which routines run. Laid end to end, they are Ops.
	Routines [][]Code
	Calls    []int

	// Places has an entry for each value, and ArenaLen is the number of 4-byte elements behind them.
	Places   []Place
	ArenaLen int

	Memory       []Memory // for each IPU
	UpdateCycles int64
	Notices      []string `json:",omitempty"`
}

// Phase is a run of ops that one IPU executes without a pause: Ops[Start:End].
type Phase struct {
	Start, End int
	IPU, Tick  int
	Cycles     int64
}

// Place says where a value lives.
type Place struct {
	// Root is the value whose memory this one uses: itself, unless it is a view or is computed in place.
	Root ID
	// A root lies at Offset in the arena, in Copies copies that micro batches use in turn.
	// One with no copies is unused, or lies in the optimizer's buffers.
	Offset int `json:",omitempty"`
	Copies int `json:",omitempty"`
}

// Padded rounds a value's length up to whole cache lines. It is the distance between copies.
func Padded(elements int) int { return (elements + 15) &^ 15 }

// Memory is the peak use of one IPU, in bytes.
type Memory struct {
	Weights, Gradients, State int64
	Activations, Temporaries  int64
	Code, Reserved            int64
	// Remote is optimizer state off the chip, and no part of the total.
	Remote int64
}

// Total is what the IPU must hold.
func (m Memory) Total() int64 {
	return m.Weights + m.Gradients + m.State + m.Activations + m.Temporaries + m.Code + m.Reserved
}

// Ticks is the number of ticks that so many micro batches take.
func (p *Program) Ticks(microBatches int) int {
	if len(p.Phases) == 0 {
		return 0
	}
	return p.Phases[len(p.Phases)-1].Tick + (microBatches-1)*p.Period + 1
}

// MicroBatchAt gives the micro batch, out of n, that a phase works on at a tick, if any.
func (p *Program) MicroBatchAt(phase *Phase, tick, n int) (int, bool) {
	since := tick - phase.Tick
	return since / p.Period, since >= 0 && since%p.Period == 0 && since/p.Period < n
}

// Cycles estimates a call of so many steps. Training drains the pipeline for each update.
func (p *Program) Cycles(steps, microBatches int) int64 {
	if p.Training() {
		return int64(steps) * (p.pipelineCycles(microBatches) + p.UpdateCycles)
	}
	return p.pipelineCycles(steps * microBatches)
}

func (p *Program) pipelineCycles(n int) (total int64) {
	var busy [MaxIPUs]int64
	for tick := range p.Ticks(n) {
		clear(busy[:len(p.Memory)])
		for i := range p.Phases {
			if _, ok := p.MicroBatchAt(&p.Phases[i], tick, n); ok {
				busy[p.Phases[i].IPU] += p.Phases[i].Cycles
			}
		}
		total += slices.Max(busy[:len(p.Memory)])
	}
	return total
}

// storedProgram keeps each routine's code once, and of each op only its site.
type storedProgram struct {
	plainProgram
	Sites []Site
}

// plainProgram has Program's fields without its methods.
type plainProgram Program

// MarshalJSON writes the outlined form.
func (p *Program) MarshalJSON() ([]byte, error) {
	s := storedProgram{plainProgram: plainProgram(*p)}
	for _, op := range p.Ops {
		s.Sites = append(s.Sites, op.Site)
	}
	s.Ops = nil
	return json.Marshal(s)
}

// UnmarshalJSON reads the outlined form, and links its calls into a flat list of ops.
func (p *Program) UnmarshalJSON(data []byte) error {
	var s storedProgram
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*p = Program(s.plainProgram)
	for _, routine := range p.Calls {
		if routine < 0 || routine >= len(p.Routines) || len(p.Ops)+len(p.Routines[routine]) > len(s.Sites) {
			return errors.New("its calls do not match its code")
		}
		for _, code := range p.Routines[routine] {
			p.Ops = append(p.Ops, Op{code, s.Sites[len(p.Ops)]})
		}
	}
	return nil
}
