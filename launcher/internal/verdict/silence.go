package verdict

import "time"

// Lost decides whether a host or an instance is given up. Silent is how long its
// own link has said nothing while the listener was awake. A second witness, which
// is gossip or the kernel, makes the timeout enough; with none it takes twice that.
func Lost(silent, timeout time.Duration, witnessed bool) bool {
	return silent >= timeout && witnessed || silent >= 2*timeout
}
