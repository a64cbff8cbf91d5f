package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestStdinGoesToInstanceZeroAlone(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		s.start(launch{stdin: strings.NewReader("one\ntwo\n")}, "-n", "4", "sh", "-c", "echo $RANK: $(cat)").
			exits(0).printedLines("0: one two", "1:", "2:", "3:")
	})
}

// atTerminal starts a job with a terminal for all three streams. What shows there
// goes to the job's stdout, and what is written to the result is typed.
func (s site) atTerminal(l launch, args ...string) (j *job, keyboard *os.File) {
	s.t.Helper()
	near, far, err := pty.Open()
	if err != nil {
		testenv.Missing(s.t, "a terminal: "+err.Error())
	}
	defer far.Close()
	s.t.Cleanup(func() { _ = near.Close() })
	_ = pty.Setsize(near, &pty.Winsize{Cols: 80, Rows: 24})
	l.adjust = func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = far, far, far
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}
	j = s.start(l, args...)
	j.transcribed = make(chan struct{})
	go func() {
		defer close(j.transcribed)
		_, _ = io.Copy(&j.stdout, near)
		<-j.done
	}()
	return j, near
}

func (j *job) types(keyboard io.Writer, keys string) {
	j.t.Helper()
	if _, err := io.WriteString(keyboard, keys); err != nil {
		j.t.Fatal(err)
	}
}

func TestDebuggerAtATerminal(t *testing.T) {
	python := testenv.Python(t)
	script := writeFile(t, "debug.py", "import os, time\nanswer = 6\nif os.environ['RANK'] == '0':\n    breakpoint()\nprint('waiting')\ntime.sleep(600)\n")
	everywhere(t, func(_ *testing.T, s site) {
		j, keyboard := s.atTerminal(launch{}, "-n", "2", python, script)
		j.prints(`\(Pdb\) `)
		j.types(keyboard, "p answer * 7\n")
		j.prints(`42\r?\n.*\(Pdb\) `)
		j.types(keyboard, "continue\n")
		j.prints(`\W0\W+waiting`) // tagged, since this is a terminal
		j.types(keyboard, "\x03")
		j.exits(130)
	})
}

func TestInputThatNoInstanceReadsStaysTheShells(t *testing.T) {
	list := writeFile(t, "list", "a\nb\nc\n")
	everywhere(t, func(_ *testing.T, s site) {
		const loop = `while read lr; do "$@" $lr; done`
		for _, script := range []string{loop + " <" + list, "cat " + list + " | " + loop} {
			l := launch{prefix: []string{"sh", "-c", script, "sh"}}
			s.start(l, "-n", "2", "sh", "-c", "echo $0").exits(0).printedLines("a", "a", "b", "b", "c", "c")
			s.start(l, "-n", "2", "sh", "-c", "[ $0$RANK != a0 ] || read next; echo $0$next").exits(0).printedLines("ab", "a", "c", "c")
		}
	})
}

func TestStdinGoesToTheChosenInstance(t *testing.T) {
	everyWay(t, func(_ *testing.T, s site) {
		for choice, want := range map[string][]string{"1": {"0:", "1: typed"}, "none": {"0:", "1:"}} {
			l := launch{prefix: []string{"sh", "-c", `echo typed | "$@"`, "sh"}}
			s.start(l, "-n", "2", "--stdin", choice, "sh", "-c", "echo $RANK: $(cat)").exits(0).printedLines(want...)
		}
	})
}
