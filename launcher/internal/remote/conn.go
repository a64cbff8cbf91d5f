package remote

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	// exitTimeout is longer than an agent takes to end its instances and itself.
	exitTimeout = 5 * time.Second
	maxStderr   = 4 << 10
)

// Conn leads to one agent.
type Conn struct {
	Link
	// Inherits says that the agent has the environment that its instances need already.
	Inherits bool
	// Child says that the agent is a descendant of this process.
	Child bool
	// Console says that the agent's host shows its own output.
	Console bool
}

// Link carries the calls that bring an agent up, and lasts as long as the agent.
type Link interface {
	Call(ctx context.Context, body any, files ...*os.File) (wire.Message, error)
	// Done is closed when the agent has gone.
	Done() <-chan struct{}
	// Why says why it has, in the words of whatever carried the link. It may take a moment.
	Why() string
	// Close ends the agent and all that it started, and waits for that if it can.
	Close()
	// Drop is Close for a host that does not answer.
	Drop()
}

// Local starts an agent on this machine. Handle gets the agent's notices, and may be nil.
func Local(handle func(wire.Message)) (*Conn, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p, err := start(exec.Command(self, control.AgentCommand), false)
	if err != nil {
		return nil, err
	}
	p.Peer, p.keeper = wire.NewPeer(wire.Lines(p.lines, p.stdin), handle), true
	return &Conn{Link: p, Inherits: true, Child: true}, nil
}

// Signal sends a signal to an agent from [Local].
func (c *Conn) Signal(sig os.Signal) { _ = c.Link.(*process).cmd.Process.Signal(sig) }

// process is a keeper, or the ssh or srun that leads to one.
type process struct {
	*wire.Peer
	keeper bool
	cmd    *exec.Cmd
	stdin  *os.File
	stdout *os.File
	lines  *bufio.Reader // of stdout
	exited chan struct{}

	mu     sync.Mutex
	stderr []byte
}

// start gives the process a session of its own. So the terminal's signals reach
// only the launcher, and an ssh that wants a password fails instead of waiting.
func start(cmd *exec.Cmd, tied bool) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		_ = stdin.Close()
		return nil, err
	}
	defer theirOut.Close()
	p.stdin, p.stdout, p.lines = stdin, stdout, bufio.NewReader(stdout)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = theirIn, theirOut, p
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.cmd.WaitDelay = 100 * time.Millisecond // ssh's ControlPersist keeps standard error open
	if tied {
		proc.Tie(p.cmd.SysProcAttr)
	}
	if err := p.cmd.Start(); err != nil {
		_, _ = stdin.Close(), stdout.Close()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Write keeps the start of standard error, where ssh and a panic name the cause.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stderr = append(p.stderr, text[:min(len(text), maxStderr-len(p.stderr))]...)
	return len(text), nil
}

// endedError says that a process has closed its streams.
type endedError struct {
	program string
	state   *os.ProcessState // nil if it has not exited
	stderr  string
}

func (e *endedError) Error() string {
	switch {
	case e.stderr != "":
		return e.stderr
	case e.state != nil:
		return e.program + " has ended: " + e.state.String()
	}
	return "the connection to its agent has ended"
}

func (p *process) Why() string { return p.ended().Error() }

func (p *process) ended() error {
	e := &endedError{program: p.cmd.Args[0]}
	select {
	case <-p.exited:
		e.state = p.cmd.ProcessState
	case <-time.After(time.Second):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var lines []string
	for line := range strings.Lines(string(p.stderr)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "Warning: Permanently added") {
			lines = append(lines, line)
		}
	}
	e.stderr = strings.Join(lines, "\n  ")
	return e
}

func (p *process) Close() {
	p.Peer.Close()
	p.end(exitTimeout)
}

func (p *process) Drop() {
	if !p.keeper {
		p.end(0)
	}
	p.Close()
}

func (p *process) end(patience time.Duration) {
	_ = p.stdin.Close()
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
	case <-time.After(max(patience, time.Millisecond)):
		// Wait gives up the number before it returns.
		if p.cmd.Process.Signal(syscall.Signal(0)) == nil {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // with a ProxyCommand, if it has one
		}
		<-p.exited
	}
	_ = p.stdout.Close()
}
