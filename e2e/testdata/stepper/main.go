// Stepper is a job whose result depends on every step of every instance, and in
// which one instance misbehaves as told, after a given step.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
)

var (
	steps    = flag.Int64("steps", 10, "steps to take")
	culprit  = flag.Int("instance", 1, "the instance that misbehaves")
	at       = flag.Int64("at", 5, "after this step")
	stride   = flag.Int64("stride", 0, "and so many steps later in each further attempt")
	attempts = flag.Int("attempts", 1, "in this many attempts")
	action   = flag.String("do", "", "what it does")
)

// ballast makes a shard, a file and the shared bytes span more messages than travel at once.
var ballast = bytes.Repeat([]byte("0123456789a"), 150_000)

func main() {
	flag.Parse()
	os.Exit(instance.Report(run(context.Background())))
}

func run(ctx context.Context) error {
	guilty := os.Getenv("RANK") == fmt.Sprint(*culprit)
	if *action == "skip-join" && guilty {
		return nil
	}
	in, err := instance.Join(ctx, instance.Fingerprint{Name: "the flavor", Value: fmt.Sprint(guilty && *action == "differ"), Source: "-do"})
	if err != nil {
		return err
	}
	defer in.Close()
	if err := share(ctx, in); err != nil {
		return err
	}
	step, state, err := restore(ctx, in)
	if err != nil {
		return err
	}
	say(in, "attempt %d on %d hosts from step %d", in.Attempt(), in.Hosts(), step)
	for step < *steps {
		step++
		sum := []int64{state}
		if err := collective.AllReduce(ctx, in.Group(0), sum, collective.Sum); err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
		state = state*31 + sum[0] + step
		in.Progress(step, step*100)
		if in.SnapshotDue(step) {
			err := in.SaveSnapshot(ctx, step, func(w io.Writer) error {
				_, err := w.Write(binary.BigEndian.AppendUint64(bytes.Clone(ballast), uint64(state)))
				return err
			})
			if err != nil {
				return err
			}
		}
		if guilty && in.Attempt() < *attempts && (step == *at+int64(in.Attempt())**stride || *action == "dawdle") {
			if err := misbehave(); err != nil {
				return err
			}
		}
	}
	return writeResult(ctx, in, state)
}

func say(in *instance.Instance, format string, args ...any) {
	if in.Index() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}

func share(ctx context.Context, in *instance.Instance) error {
	shared, err := in.Shared(ctx, "ballast", func(w io.Writer) error {
		if *action == "fail-to-fill" {
			return fault.Inputf("data.csv:7: not a number")
		}
		fmt.Println("filling on", in.Host())
		_, err := w.Write(ballast)
		return err
	})
	if err == nil && !bytes.Equal(shared, ballast) {
		return errors.New("the shared bytes are wrong")
	}
	return err
}

func restore(ctx context.Context, in *instance.Instance) (step, state int64, err error) {
	state = int64(in.Index() + 1)
	_, err = in.LoadSnapshot(ctx, func(saved int64, shard *io.SectionReader) error {
		data, err := io.ReadAll(shard)
		rest, whole := bytes.CutPrefix(data, ballast)
		if err != nil || !whole || len(rest) != 8 {
			return fault.Errorf(fault.Permanent, "the shard is damaged (%v)", err)
		}
		step, state = saved, int64(binary.BigEndian.Uint64(rest))
		return nil
	})
	return step, state, err
}

// writeResult has the last instance, which is on the last host, write to the launcher's folder.
func writeResult(ctx context.Context, in *instance.Instance, state int64) error {
	return in.On([]int{in.Count() - 1}, func() error {
		folder, err := in.OpenFolder(ctx, "out")
		if err != nil {
			return err
		}
		err = folder.Replace("result", func(w io.Writer) error {
			_, err := fmt.Fprint(w, state)
			return err
		})
		if err != nil {
			return err
		}
		return roundTrip(folder)
	})
}

// roundTrip checks that a file of many pieces comes back from the launcher.
func roundTrip(folder *instance.Folder) error {
	w, err := folder.Create("ballast")
	if err != nil {
		return err
	}
	_, _ = w.Write(ballast)
	if err := w.Close(); err != nil {
		return err
	}
	r, err := folder.Open("ballast")
	if err != nil {
		return err
	}
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, ballast) {
		return fault.Errorf(fault.Permanent, "the file is damaged (%v)", err)
	}
	return nil
}

func misbehave() error {
	kinds := map[string]fault.Kind{"input": fault.Input, "glitch": fault.Recoverable, "break-host": fault.HostBroken}
	if kind, ok := kinds[*action]; ok {
		return fault.Errorf(kind, "scripted %s", *action)
	}
	switch *action {
	case "trap":
		return fmt.Errorf("scripted %w", instance.Permanent(errors.New("trap")))
	case "die":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {} // another thread may take the signal, and this one would run on meanwhile
	case "panic":
		panic("scripted panic")
	case "dawdle":
		time.Sleep(20 * time.Millisecond)
	case "hold":
		fmt.Println("holding")
		holdUntilReleased()
	case "hold-and-break-host":
		fmt.Println("holding")
		holdUntilReleased()
		return fault.Errorf(fault.HostBroken, "scripted break-host")
	}
	return nil
}

func holdUntilReleased() {
	for {
		if _, err := os.Stat("release"); err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
