package instance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// reportTimeout bounds the wait for an agent that is frozen.
const reportTimeout = time.Minute

// Report hands the error that ends this process to the launcher, and returns the
// code to exit with: 0 for nil, 2 for input that one of polaunch's packages refused,
// 128+N for a training run that signal N stopped, otherwise 1.
// It works before [Join] and after [Instance.Close].
// With no launcher it prints the error.
//
// The launcher tells a first cause from the errors that it sets off in other
// instances, as long as those are wrapped with %w, and prints it once.
func Report(err error) (exitCode int) {
	if err == nil {
		return 0
	}
	if !deliver(control.FailureOf(err)) {
		fmt.Fprintln(os.Stderr, err)
	}
	if stopped, ok := errors.AsType[*fault.Stopped](err); ok {
		return 128 + int(stopped.Signal)
	}
	return fault.KindOf(err).ExitCode()
}

// Permanent marks an error that another attempt would only repeat, such as a bad argument.
// When [Report] is given it, wrapped or not, the job ends whatever --max-restarts says.
// It returns nil for nil, and leaves alone an error that is the echo of another instance's.
func Permanent(err error) error {
	if kind := fault.KindOf(err); kind == fault.Peer || kind == fault.Input {
		return err
	}
	return fault.Mark(fault.Permanent, err)
}

func deliver(f control.Failure) bool {
	stream, err := wire.DialInherited(os.Getenv(control.AgentVariable))
	if err != nil {
		return false
	}
	agent := wire.NewPeer(stream, nil)
	defer agent.Close()
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	_, err = agent.Call(ctx, f)
	return err == nil
}
