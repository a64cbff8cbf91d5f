package replica

import (
	"slices"

	"github.com/polaunch/polaunch/replica/internal/update"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// StatePiece is a run of elements of one of the optimizer's tensors. It is placed as if that tensor
// were whole, so pieces read under one sharding or replica count can be written under any other.
type StatePiece struct {
	// Name is the weight's name, a dot, and PyTorch's name for the state, as in "out.weight.exp_avg".
	Name string
	// The piece has Len elements from Offset on, out of Total.
	Offset, Len, Total int
	Values             []float32
}

// OptimizerState is some replicas' share of the optimizer's state.
type OptimizerState struct {
	Pieces []StatePiece
	// Updates counts the steps that were not skipped.
	Updates int
	// LossScale and CleanSteps belong to automatic loss scaling.
	LossScale  float64
	CleanSteps int
}

// OptimizerState copies out the local replicas' share of the state.
// Over all replicas of the job, sharded or not, the pieces cover each element once.
func (e *Executable) OptimizerState() (OptimizerState, error) {
	if err := e.needTraining(); err != nil {
		return OptimizerState{}, err
	}
	var all OptimizerState
	for _, m := range e.machines {
		state, err := readState(m.Updater, m.Updater.Owned())
		if err != nil {
			return OptimizerState{}, err
		}
		state.Pieces = append(all.Pieces, state.Pieces...)
		all = state
	}
	return all, nil
}

// NeededState lists the pieces that the local replicas hold, without values: what SetOptimizerState must cover.
func (e *Executable) NeededState() ([]StatePiece, error) {
	if err := e.needTraining(); err != nil {
		return nil, err
	}
	var needed []StatePiece
	for _, m := range e.machines {
		for _, p := range m.Updater.Held() {
			needed = append(needed, StatePiece{Name: p.Name, Offset: p.Offset, Len: p.Len, Total: p.Total})
		}
	}
	return needed, nil
}

// SetOptimizerState writes state, of which each local replica takes what it holds.
// Elements that it lacks keep their values; the names of their tensors are logged as a warning, and returned.
func (e *Executable) SetOptimizerState(state OptimizerState) (missing []string, err error) {
	needed, err := e.NeededState()
	if err != nil {
		return nil, err
	}
	for _, m := range e.machines {
		if err := writeState(m.Updater, state); err != nil {
			return nil, misuse("", "optimizer state: %w", err)
		}
	}
	given := map[string][]StatePiece{}
	for _, p := range state.Pieces {
		given[p.Name] = append(given[p.Name], p)
	}
	for _, p := range needed {
		if !covers(given[p.Name], p) && !slices.Contains(missing, p.Name) {
			missing = append(missing, p.Name)
		}
	}
	if len(missing) > 0 {
		e.log.Warn().Strs("missing", missing).Msg("the optimizer's state lacks all or part of some tensors, which keep their values there")
	}
	return missing, nil
}

// covers reports whether pieces, which it sorts, have a value for every element of want.
func covers(pieces []StatePiece, want StatePiece) bool {
	slices.SortFunc(pieces, func(a, b StatePiece) int { return a.Offset - b.Offset })
	next := want.Offset
	for _, p := range pieces {
		if p.Offset <= next {
			next = max(next, p.Offset+len(p.Values))
		}
	}
	return next >= want.Offset+want.Len
}

// SetOptimizer changes the optimizer's variable values without compiling again, and refuses
// to change a constant one. Every replica of the job must make the same change.
func (e *Executable) SetOptimizer(next optimizer.Config) error {
	if err := e.needTraining(); err != nil {
		return err
	}
	for _, m := range e.machines {
		if err := m.Updater.SetOptimizer(next); err != nil {
			return misuse("", "%w", err)
		}
	}
	e.img.Optimizer = next.Clone()
	return nil
}

func (e *Executable) needTraining() error {
	if !e.img.Program.Training() {
		return misuse("", "the graph minimises nothing, so it has no optimizer")
	}
	return e.needAttached()
}

func readState(u *update.Updater, pieces []update.Piece) (OptimizerState, error) {
	c := u.Counters()
	state := OptimizerState{Updates: c.Updates, LossScale: c.LossScale, CleanSteps: c.CleanSteps}
	for _, p := range pieces {
		piece := StatePiece{Name: p.Name, Offset: p.Offset, Len: p.Len, Total: p.Total, Values: make([]float32, p.Len)}
		if err := u.ReadState(p.Name, p.Offset, piece.Values); err != nil {
			return OptimizerState{}, err
		}
		state.Pieces = append(state.Pieces, piece)
	}
	return state, nil
}

func writeState(u *update.Updater, state OptimizerState) error {
	for _, p := range state.Pieces {
		if err := u.WriteState(p.Name, p.Offset, p.Values); err != nil {
			return err
		}
	}
	u.SetCounters(update.Counters{Updates: state.Updates, LossScale: state.LossScale, CleanSteps: state.CleanSteps})
	return nil
}

// Detach copies the weights and the optimizer's state to the host, and frees the device.
// Attach, with the same replicas, goes on from there. It also clears a recoverable error.
func (e *Executable) Detach() error {
	if err := e.needAttached(); err != nil {
		return err
	}
	defer e.release()
	return e.saveReplicas()
}

// savedReplica is what a detached replica leaves on the host.
type savedReplica struct {
	rank      int
	variables [][]float32
	state     OptimizerState
}

func (e *Executable) saveReplicas() (err error) {
	for _, m := range e.machines {
		saved := savedReplica{rank: m.Group().Rank()}
		for i := range e.img.Program.Variables {
			saved.variables = append(saved.variables, slices.Clone(m.Variable(i)))
		}
		if m.Updater != nil {
			if saved.state, err = readState(m.Updater, m.Updater.Held()); err != nil {
				return err
			}
		}
		e.saved = append(e.saved, saved)
	}
	return nil
}

func (e *Executable) restoreReplicas() error {
	if e.saved == nil {
		return nil
	}
	for local, m := range e.machines {
		if len(e.saved) != len(e.machines) || e.saved[local].rank != m.Group().Rank() {
			return misuse("", "the executable was detached from other replicas; Close it to start afresh")
		}
		for i, values := range e.saved[local].variables {
			m.SetVariable(i, values)
		}
		if m.Updater != nil {
			if err := writeState(m.Updater, e.saved[local].state); err != nil {
				return err
			}
		}
	}
	e.saved = nil
	return nil
}
