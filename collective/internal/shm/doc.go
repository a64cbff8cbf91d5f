// Package shm lays out the memory that one node's processes share, and
// synchronises them through it.
//
// Everything lives in one file that starts as zeros, so no process has to set
// it up, and none ever holds a lock that its death could leave taken. The file
// is sparse and only grows. Its header (directory.go) has an allocation cursor, the
// first failure, a record of each process and rank, and a hash table of segments.
// A segment (segment.go) belongs to one group: it has a barrier (barrier.go) and, for each
// rank, an endpoint with its current call and its scratch memory. Each process has
// an inbox (inbox.go), in which the others announce tagged messages. The processes also
// pool what they know of the cores (cores.go), which decides how they wait.
//
// The package imports only golang.org/x/sys and internal/memfile.
package shm
