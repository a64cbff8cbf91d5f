package replica

import "slices"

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
