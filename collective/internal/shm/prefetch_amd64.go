package shm

// prefetchForWrite asks for the sole copy of b's cache lines, and does not wait for them.
//
//go:noescape
func prefetchForWrite(b []byte)
