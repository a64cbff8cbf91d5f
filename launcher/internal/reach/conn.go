package reach

import (
	"bufio"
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
	*wire.Peer
	// Inherits says that the agent has the environment that its instances need already.
	Inherits bool
	// Child says that the agent is a descendant of this process.
	Child bool

	process *process // nil for a node
}

// Local starts an agent on this machine. Handle gets the agent's notices, and may be nil.
func Local(handle func(wire.Message)) (*Conn, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p, err := start([]string{self, control.AgentCommand}, false)
	if err != nil {
		return nil, err
	}
	return &Conn{Peer: p.peer(handle), Inherits: true, Child: true, process: p}, nil
}

// Why says why the connection has ended, in the words of whatever carried it.
func (c *Conn) Why() string {
	if c.process == nil {
		return "the connection to its polaunch has ended"
	}
	return c.process.why()
}

// Close ends the agent and all that it started, and waits for that if it can.
func (c *Conn) Close() {
	c.Peer.Close()
	if c.process != nil {
		c.process.end(exitTimeout)
	}
}

// Drop is [Conn.Close] for a host that does not answer.
func (c *Conn) Drop() {
	if c.process != nil && !c.Child {
		c.process.end(0)
	}
	c.Close()
}

// process is a keeper, or the ssh or srun that leads to one.
type process struct {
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
func start(command []string, tied bool) (*process, error) {
	p := &process{cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{})}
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

func (p *process) peer(handle func(wire.Message)) *wire.Peer {
	return wire.NewPeer(wire.Lines(p.lines, p.stdin), handle)
}

// Write keeps the start of standard error, where ssh and a panic name the cause.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stderr = append(p.stderr, text[:min(len(text), maxStderr-len(p.stderr))]...)
	return len(text), nil
}

func (p *process) why() string {
	fallback := "the connection to its agent has ended"
	select {
	case <-p.exited:
		fallback = p.cmd.Args[0] + " has ended: " + p.cmd.ProcessState.String()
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
	if len(lines) == 0 {
		return fallback
	}
	return strings.Join(lines, "\n  ")
}

func (p *process) end(patience time.Duration) {
	_ = p.stdin.Close()
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
	case <-time.After(max(patience, time.Millisecond)):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // with a ProxyCommand, if it has one
		<-p.exited
	}
	_ = p.stdout.Close()
}
