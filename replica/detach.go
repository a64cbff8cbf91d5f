package replica

import "slices"

// Detach copies the weights and the optimizer's state to the host, and frees the device.
// Attach, with the same replicas, goes on from there. It also clears a recoverable error.
func (e *Executable) Detach() error {
	if err := e.needAttached(); err != nil {
		return err
	}
	defer e.release()
	return e.park()
}

// parkedReplica is what a detached replica leaves on the host.
type parkedReplica struct {
	rank      int
	variables [][]float32
	state     OptimizerState
}

func (e *Executable) park() (err error) {
	for _, m := range e.machines {
		parked := parkedReplica{rank: m.Group().Rank()}
		for i := range e.img.Program.Variables {
			parked.variables = append(parked.variables, slices.Clone(m.Variable(i)))
		}
		if m.Updater != nil {
			if parked.state, err = readState(m.Updater, m.Updater.Held()); err != nil {
				return err
			}
		}
		e.parked = append(e.parked, parked)
	}
	return nil
}

func (e *Executable) unpark() error {
	if e.parked == nil {
		return nil
	}
	for local, m := range e.machines {
		if len(e.parked) != len(e.machines) || e.parked[local].rank != m.Group().Rank() {
			return misuse("", "the executable was detached from other replicas; Close it to start afresh")
		}
		for i, values := range e.parked[local].variables {
			m.SetVariable(i, values)
		}
		if m.Updater != nil {
			if err := writeState(m.Updater, e.parked[local].state); err != nil {
				return err
			}
		}
	}
	e.parked = nil
	return nil
}
