package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/launcher"
)

// A program that calls Run begins like this, since it is its own agent.
func TestMain(m *testing.M) {
	if code, ran := launcher.Agent(os.Args[1:]); ran {
		os.Exit(code)
	}
	m.Run()
}

func ExampleRun() {
	job := launcher.Job{Command: []string{"sh", "-c", `echo "instance $RANK of $WORLD_SIZE"`}, Instances: 3, Stdout: os.Stdout}
	if err := launcher.Run(context.Background(), job); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// instance 0 of 3
	// instance 1 of 3
	// instance 2 of 3
}

func TestTheEndOfTheContextEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	output, stdout := io.Pipe()
	go func() {
		_, _ = output.Read(make([]byte, 100))
		cancel(errors.New("enough"))
	}()
	job := launcher.Job{Command: []string{"sh", "-c", "echo up; exec sleep 600"}, Stdout: stdout}
	if failed, ok := errors.AsType[*launcher.Error](launcher.Run(ctx, job)); !ok || failed.Code != 1 || failed.Report != "enough" {
		t.Errorf("got %+v", failed)
	}
}

func TestOneBufferTakesAllOutput(t *testing.T) {
	var out strings.Builder
	dir := t.TempDir()
	err := launcher.Run(t.Context(), launcher.Job{
		Command: []string{"sh", "-c", `echo "$WORD $POPDIST_NUM_LOCAL_REPLICAS"; test -f tried || { touch tried; exit 3; }; echo again >&2`},
		Dir:     dir, Env: []string{"WORD=hello"}, Hosts: "localhost", Replicas: 2, MaxRestarts: 1, Stdout: &out, Stderr: &out, Tag: true,
	})
	for _, want := range []string{"[localhost:0] hello 2\n", "polaunch: warning: restarting", "[localhost:0] again\n"} {
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%v, and no %q in:\n%s", err, want, &out)
		}
	}
}

func TestAnAgentDoesNotLaunch(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = []string{"forgetful", "_agent"}
	if err := launcher.Run(t.Context(), launcher.Job{Command: []string{"true"}}); err == nil || !strings.Contains(err.Error(), "launcher.Agent") {
		t.Errorf("got %v", err)
	}
}
