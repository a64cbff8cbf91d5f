// Package race tells tests whether the race detector is on, so that they can
// shrink numeric work that it slows twentyfold.
package race
