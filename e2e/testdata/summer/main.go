// Summer checks one collective after another until an instance sees a file named gate.
// What it broadcasts and what it prints last are texts that a test can look for.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
)

func main() { os.Exit(instance.Report(run(context.Background()))) }

func run(ctx context.Context) error {
	in, err := instance.Join(ctx)
	if err != nil {
		return err
	}
	defer in.Close()
	fmt.Println("ready")
	for pause := time.Tick(10 * time.Millisecond); ; <-pause {
		votes := []int32{1, 0}
		if _, err := os.Stat("gate"); err == nil {
			votes[1] = 1
		}
		want := bytes.Repeat([]byte("private-gradient "), 10)
		text := bytes.Clone(want)
		if in.Index() != 0 {
			clear(text)
		}
		g := in.Group(0)
		if err := errors.Join(collective.AllReduce(ctx, g, votes, collective.Sum), collective.Broadcast(ctx, g, text, 0)); err != nil {
			return err
		}
		if int(votes[0]) != in.Count() || !bytes.Equal(text, want) {
			return fmt.Errorf("wrong results: %v, %q", votes, text)
		}
		if votes[1] > 0 {
			fmt.Println("private-output")
			return nil
		}
	}
}
