package collective

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/race"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/internal/testenv"
)

// childVariable makes the test binary a member of a world, in the role it names.
const childVariable = "POLAUNCH_TEST_MEMBER"

// plainConfig is the part of a Config that a child reads from its input. Its
// shared memory and its listener are descriptors 3 and 4.
type plainConfig struct {
	Secret    []byte
	Members   []Member
	Index     int
	Transport Transport
}

var roles = map[string]func(g *Group) error{"loop": loopUntilFailure, "gigabyte": reduceAGigabyte, "allocations": countAllocations}

func runChild(role string) int {
	var p plainConfig
	if err := json.NewDecoder(os.Stdin).Decode(&p); err != nil {
		panic(err)
	}
	c := Config{Secret: p.Secret, Members: p.Members, Index: p.Index, Transport: p.Transport, SharedMemory: os.NewFile(3, "shm")}
	c.NATSOptions = append(c.NATSOptions, secret.Secret(p.Secret).NATSOption())
	if c.Transport == TCP {
		file := os.NewFile(4, "listener")
		c.Listener = must.Get(net.FileListener(file))
		file.Close()
	}
	w := must.Get(Connect(background, c))
	defer w.Close()
	impatience := make(chan os.Signal, 1)
	signal.Notify(impatience, syscall.SIGUSR1)
	go func() {
		<-impatience
		w.SetOpTimeout(time.Second)
	}()
	err := w.Each(roles[role])
	fmt.Printf("%v error: %v\n", fault.KindOf(err), err)
	return 0
}

type child struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func (c child) line(t *testing.T) string {
	t.Helper()
	if !c.lines.Scan() {
		t.Fatalf("process %d ended early: %v", c.Process.Pid, c.Wait())
	}
	return c.lines.Text()
}

func spawn(t *testing.T, role string, configs []Config) (children []child) {
	// Under an emulator, the kernel cannot start this binary by itself.
	argv := append(strings.Fields(os.Getenv("POLAUNCH_TEST_EMULATOR")), must.Get(os.Executable()))
	for _, c := range configs {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+role), os.Stderr
		cmd.Stdin = bytes.NewReader(must.Get(json.Marshal(plainConfig{c.Secret, c.Members, c.Index, c.Transport})))
		cmd.ExtraFiles = []*os.File{c.SharedMemory}
		if c.Listener != nil {
			file := must.Get(c.Listener.(*net.TCPListener).File())
			defer file.Close()
			defer c.Listener.Close()
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
		children = append(children, child{cmd, bufio.NewScanner(must.Get(cmd.StdoutPipe()))})
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	return children
}

// processSetups have one rank in each of four processes.
var processSetups = []setup{
	{transport: Auto, hosts: [][]int{{1, 1, 1, 1}}},
	{transport: Auto, hosts: [][]int{{1, 1}, {1}, {1}}},
	{transport: TCP, hosts: [][]int{{1, 1}, {1}, {1}}},
}

func loopUntilFailure(g *Group) error {
	for step := 0; ; step++ {
		err := checkers["float32"](g, trial{Length: 300 + step%2*4000, Seed: uint64(step), Shared: uint64(step) << 1})
		if err != nil {
			return err
		}
		if step == 3 {
			fmt.Println("running")
		}
	}
}

func TestADeadOrStoppedProcessFailsEveryRank(t *testing.T) {
	t.Parallel()
	together(t, processSetups, func(t *testing.T, s setup) {
		together(t, []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}, func(t *testing.T, signal syscall.Signal) {
			children := spawn(t, "loop", s.configs(t))
			for _, c := range children {
				c.line(t)
			}
			if err := children[2].Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			want := "lost rank 2"
			if signal == syscall.SIGKILL {
				_, _ = children[2].Process.Wait()
			} else {
				want = "timed out after 1s: .*(rank 2|2-3|1-2|1-3|still waits)"
				_ = children[0].Process.Signal(syscall.SIGUSR1)
			}
			for _, rank := range []int{0, 1, 3} {
				if got := children[rank].line(t); !regexp.MustCompile("(?i)^peer error: .*(" + want + ")").MatchString(got) {
					t.Errorf("rank %d: %s", rank, got)
				}
			}
			if signal == syscall.SIGSTOP {
				_ = children[2].Process.Signal(syscall.SIGCONT)
				if got := children[2].line(t); !strings.HasPrefix(got, "peer error: ") || t.Failed() {
					t.Errorf("rank 2, once continued: %s", got)
				}
			}
		})
	})
}

const gigabyte = 1 << 30

func reduceAGigabyte(g *Group) error {
	data := make([]float32, gigabyte/4)
	for i := range data {
		data[i] = float32(g.Rank() + i&1023)
	}
	fmt.Println("running")
	if err := AllReduce(background, g, data, Sum); err != nil {
		return err
	}
	for i, x := range data {
		if x != float32(1+2*(i&1023)) {
			return fmt.Errorf("element %d is %v", i, x)
		}
	}
	status := string(must.Get(os.ReadFile("/proc/self/status")))
	fmt.Println(strings.Fields(status[strings.Index(status, "VmHWM"):])[1])
	return nil
}

func TestAGigabyteNeedsLittleMemoryWithASlowReceiver(t *testing.T) {
	testenv.Linux(t)
	t.Parallel()
	if race.Enabled || testing.Short() {
		t.Skip("it takes 2 GiB, and the race detector multiplies that")
	}
	for _, s := range []setup{
		{transport: Auto, hosts: [][]int{{1, 1}}}, {transport: Auto, hosts: [][]int{{1}, {1}}}, {transport: TCP, hosts: [][]int{{1}, {1}}},
	} {
		t.Run(s.String(), func(t *testing.T) {
			configs := s.configs(t)
			children := spawn(t, "gigabyte", configs)
			children[0].line(t)
			children[1].line(t)
			for range 3 { // long enough for a sender that nothing held back to send it all
				_ = children[1].Process.Signal(syscall.SIGSTOP)
				time.Sleep(200 * time.Millisecond)
				_ = children[1].Process.Signal(syscall.SIGCONT)
				time.Sleep(20 * time.Millisecond)
			}
			for rank, c := range children {
				line := c.line(t)
				peak, err := strconv.Atoi(line)
				extra := peak>>10 - gigabyte>>20
				if t.Logf("rank %d used %d MiB beside its buffer", rank, extra); err != nil || extra > 128 {
					t.Errorf("rank %d printed %s", rank, line)
				}
			}
			if used := must.Get(configs[0].SharedMemory.Stat()).Sys().(*syscall.Stat_t).Blocks * 512; used > 16<<20 {
				t.Errorf("%d bytes of shared memory are in use", used)
			}
		})
	}
}
