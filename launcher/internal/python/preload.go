package python

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// forkTimeout is for a server that is frozen.
const forkTimeout = 10 * time.Second

// A ForkServer is a Python process that has imported some modules, and lasts from attempt to attempt.
//
// It has a socket as descriptor 3, and writes a line of JSON there when it is ready. A request is one byte,
// with a new socket and the instance's files. On the new socket comes the pid of a fork, whose parent is
// the agent. The fork then reads to the end: the files' numbers and its environment, separated by NULs.
type ForkServer struct {
	// Ready is closed when the imports are done, or have failed.
	Ready chan struct{}

	reaper *proc.Reaper
	pid    int
	env    map[string]string
	conn   *net.UnixConn
	output *os.File
	ended  atomic.Bool
	shown  sync.Once

	greeting struct {
		Reads   map[string]string // the module that has read each environment variable
		Refusal string
	}
	err error
}

// StartForkServer starts the server for a command that [Split] accepts. Its Files
// are all nil, and as many as an instance has, so that the same descriptors are closed.
func StartForkServer(reaper *proc.Reaper, c proc.Command, modules []string) (s *ForkServer, err error) {
	if reaper.Limited != nil {
		return nil, fault.Inputf("--preload: %w", reaper.Limited)
	}
	s = &ForkServer{Ready: make(chan struct{}), reaper: reaper, env: environ.ByName(c.Env)}
	if s.output, err = memfile.New("preload"); err != nil {
		return nil, err
	}
	var far *os.File
	if s.conn, far, err = wire.Pair(); err != nil {
		return nil, err
	}
	defer far.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	interpreter, rest, _ := Split(c.Args)
	c.Args = slices.Concat(interpreter, []string{"-m", "polaunch._preload", strings.Join(modules, ",")}, rest)
	copy(c.Files, []*os.File{null, s.output, s.output, far})
	c.Lasting = true
	if s.pid, err = reaper.Start(c, func(status syscall.WaitStatus) { s.ended.Store(proc.Ended(status)) }); err != nil {
		return nil, err
	}
	go s.greet()
	return s, nil
}

func (s *ForkServer) greet() {
	defer close(s.Ready)
	if err := json.NewDecoder(s.conn).Decode(&s.greeting); err != nil {
		s.err = fault.Errorf(fault.Recoverable, "--preload: Python ended while it was importing\n%s", lastOutput(s.output))
	} else if s.greeting.Refusal != "" {
		s.err = fault.Inputf("--preload: %s", s.greeting.Refusal)
	}
}

// Gone reports whether the server has ended, and if so frees what it had.
func (s *ForkServer) Gone() bool {
	if !s.ended.Load() {
		return false
	}
	_, _ = s.conn.Close(), s.output.Close()
	return true
}

// Fork is [proc.Reaper.Start] for a server that is ready. It calls prepare before the instance runs.
func (s *ForkServer) Fork(c proc.Command, watch func(syscall.WaitStatus), prepare func(pid int) error) (pid int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	if err := s.checkReads(environ.ByName(c.Env)); err != nil {
		return 0, err
	}
	s.shown.Do(func() { _, _ = c.Files[2].WriteString(lastOutput(s.output)) })
	channel, far, err := wire.Pair()
	if err != nil {
		return 0, err
	}
	defer channel.Close() // which ends a fork that has not been told all
	fds, numbers := []int{int(far.Fd())}, ""
	for number, file := range c.Files {
		if file != nil {
			fds, numbers = append(fds, int(file.Fd())), fmt.Sprint(numbers, number, " ")
		}
	}
	_ = channel.SetDeadline(time.Now().Add(forkTimeout))
	pid, err = s.reaper.Adopt(func() (pid int, err error) {
		_, _, err = s.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
		if _ = far.Close(); err == nil {
			_, err = fmt.Fscanln(bufio.NewReader(channel), &pid)
		}
		return pid, err
	}, watch)
	if err != nil {
		s.reaper.Signal(s.pid, syscall.SIGKILL)
		return 0, fault.Errorf(fault.Recoverable, "--preload: the process that forks the instances has failed: %w", err)
	}
	// From here on, a failure shows as the instance's exit.
	if err := prepare(pid); err != nil {
		fmt.Fprintln(c.Files[2], err)
	} else {
		_, _ = channel.Write([]byte(numbers + "\x00" + strings.Join(c.Env, "\x00")))
	}
	return pid, nil
}

func (s *ForkServer) checkReads(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(s.greeting.Reads)) {
		if env[name] != s.env[name] {
			return fault.Inputf("--preload: %s reads %s on import, which is set for each instance; leave it out", s.greeting.Reads[name], name)
		}
	}
	return nil
}
