package testhosts

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// patience bounds every wait, generously enough for a busy machine.
const patience = time.Minute

// holder is a shell that keeps namespaces alive until its stdin closes.
type holder struct {
	pid int
	// stop returns when the shell has ended. If the shell is the first process of
	// a PID namespace, so have all the others there.
	stop func()
}

// holdOnly ends every holder's script.
const holdOnly = "echo ready; read -r _"

// hold runs a script under a command that makes namespaces, and waits until it is ready.
func (c *Cluster) hold(script string, under ...string) *holder {
	c.t.Helper()
	cmd := command(slices.Concat(under, []string{"sh", "-ec", script})...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if errIn != nil || errOut != nil {
		c.t.Fatal(errIn, errOut)
	}
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	h := &holder{pid: cmd.Process.Pid, stop: sync.OnceFunc(func() {
		_ = stdin.Close()
		_ = cmd.Wait() // read fails at the end of its input
	})}
	c.t.Cleanup(h.stop)
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err == io.EOF {
		h.stop()
		c.t.Fatalf("%q: %s", cmd.Args, &stderr)
	}
	return h
}

// enter is the command that runs another in the holder's namespaces of these kinds.
func (h *holder) enter(kinds ...string) []string {
	prefix := []string{"nsenter", "--target", fmt.Sprint(h.pid)}
	for _, kind := range kinds {
		prefix = append(prefix, "--"+kind)
	}
	return prefix
}

func command(argv ...string) *exec.Cmd { return exec.Command(argv[0], argv[1:]...) }

// run runs a command that must succeed, and returns its output.
func (c *Cluster) run(prefix []string, stdin string, argv ...string) string {
	c.t.Helper()
	cmd := command(slices.Concat(prefix, argv)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%q with input %q: %v: %s", cmd.Args, stdin, err, out)
	}
	return string(out)
}

func (c *Cluster) ip(prefix []string, commands ...string) {
	c.t.Helper()
	c.run(prefix, strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
}
