// The library's entry points, which run Go with the asynchronous signals blocked.
//
// A handler that lacks SA_ONSTACK would run on a goroutine's small stack and overrun it,
// and any library can install one at any time. Go's own threads keep the mask under
// which the package loads the library. No entry point waits for long.

#include <pthread.h>
#include <signal.h>

#include "_cgo_export.h"

typedef int64_t entry(int64_t, void *, int64_t);

static int64_t masked(entry *go, int64_t id, void *bytes, int64_t number) {
	// Faults cannot wait, and the Go runtime preempts and profiles with the last two.
	static const int unblocked[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGURG, SIGPROF};
	sigset_t blocked, before;
	sigfillset(&blocked);
	for (size_t i = 0; i < sizeof unblocked / sizeof *unblocked; i++) {
		sigdelset(&blocked, unblocked[i]);
	}
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	int64_t result = go(id, bytes, number);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

#define ENTRY(name, go) \
	int64_t name(int64_t id, void *bytes, int64_t number) { return masked(go, id, bytes, number); }

ENTRY(polaunch_collective, goCollective)
ENTRY(polaunch_control, goControl)
ENTRY(polaunch_wait, goWait)
ENTRY(polaunch_finish, goFinish)
ENTRY(polaunch_commit, goCommit)
