//go:build !linux

package wire

// PID returns the process that opened this link through a [Listener]. With no pid namespaces, it is what it claims.
func (*Peer) PID(claimed int) int { return claimed }
