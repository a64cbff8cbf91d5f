// Package bridge turns the Python package's requests into calls of collective and
// launcher/instance. Its other half is python/polaunch/_native.py. The two ship in one
// wheel, so their formats need no version.
//
// Python runs signal handlers only between calls, so no call waits for long. A request
// starts an operation under an id that Python chose. Python then calls [Bridge.Wait]
// until it is done, and takes its result with [Bridge.Finish].
//
//   - collective.go has the operations on tensors, whose requests are int64s.
//   - control.go has the rest, whose requests and results are JSON.
//   - rendezvous.go makes a world of ranks that have met through PyTorch's store.
//   - snapshot.go saves and loads State.
package bridge
