package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/polaunch/polaunch/launcher"
)

// A program that calls Run begins like this, since it is its own agent.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == launcher.AgentCommand {
		os.Exit(launcher.Agent(os.Args[2:]))
	}
	m.Run()
}

func ExampleRun() {
	job := launcher.Job{Command: []string{"sh", "-c", `echo "instance $RANK of $WORLD_SIZE"`}, Grace: 10 * time.Second}
	job.Instances, job.Stdout = 3, os.Stdout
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
	job := launcher.Job{Command: []string{"sh", "-c", "echo up; exec sleep 600"}}
	job.Stdout = stdout
	if failed, ok := errors.AsType[*launcher.Error](launcher.Run(ctx, job)); !ok || failed.Code != 1 || failed.Report != "enough" {
		t.Errorf("got %+v", failed)
	}
}
