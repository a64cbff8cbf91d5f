// Libpolaunch is the C library that the Python package calls through ctypes. The
// wheel's build makes it with -buildmode=c-shared. It is the module's only cgo, and
// all that it does is in internal/bridge.
package main

// #include <stdint.h>
import "C"

import (
	"runtime"
	"runtime/debug"
	"unsafe"

	"github.com/polaunch/polaunch/cmd/libpolaunch/internal/bridge"
)

var library = bridge.New()

func init() {
	// A waiting rank keeps its processor, and the watchdog and the agent's link need another.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2))
	// The tensors are Python's, so this heap is tiny, and would be collected every few NATS frames.
	debug.SetGCPercent(400)
}

//export goCollective
func goCollective(id C.int64_t, request unsafe.Pointer, size C.int64_t) C.int64_t {
	return C.int64_t(library.Collective(int64(id), unsafe.Slice((*byte)(request), size)))
}

//export goControl
func goControl(id C.int64_t, request unsafe.Pointer, size C.int64_t) C.int64_t {
	library.Control(int64(id), C.GoBytes(request, C.int(size)))
	return 0
}

//export goWait
func goWait(id C.int64_t, _ unsafe.Pointer, milliseconds C.int64_t) C.int64_t {
	return C.int64_t(library.Wait(int64(id), int64(milliseconds)))
}

//export goFinish
func goFinish(id C.int64_t, result unsafe.Pointer, size C.int64_t) C.int64_t {
	return C.int64_t(library.Finish(int64(id), unsafe.Slice((*byte)(result), size)))
}

//export goCommit
func goCommit(step C.int64_t, _ unsafe.Pointer, unused C.int64_t) C.int64_t { //nolint:revive // C cannot have two parameters called _
	return C.int64_t(library.Commit(int64(step)))
}

func main() {}
