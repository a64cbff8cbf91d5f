// Package proc starts processes so that none can get away, and ends them all.
//
// On Linux the calling process becomes a subreaper: a descendant whose parent
// dies is handed to it, even one that has left its session, so killing the
// children until there are none ends the whole tree. Elsewhere only process
// groups are within reach.
package proc
