package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// family starts a child, an orphan in a session of its own, and a child that ignores signals.
const family = `sleep 600 &
setsid sh -c 'sleep 600 &'
(trap '' TERM HUP INT; exec sleep 600) &
`

func TestDescendantsEndWithTheJob(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		for _, c := range []struct {
			name string
			end  func(*job)
			code int
		}{
			{"success", func(j *job) { j.openGate() }, 0},
			{"crash", func(j *job) { j.touch("crash").openGate() }, 137},
			{"Ctrl-C", func(j *job) { j.signalGroup(syscall.SIGINT) }, 130},
			{"killed launcher", func(j *job) { j.signal(syscall.SIGKILL) }, -1},
			{"killed process group", func(j *job) { j.signalGroup(syscall.SIGKILL) }, -1},
		} {
			t.Run(c.name, func(t *testing.T) {
				j := site{t: t, cluster: s.cluster}.shell("-n 2 --grace 200ms", family+"echo ready\n"+gate+
					"if [ -e crash ]; then [ $RANK = 0 ] || kill -KILL $$; wait; fi")
				c.end(j.printsTimes(2, "ready"))
				// A launcher that exits by itself does so only after everything else has.
				if left := j.exits(c.code).pids("WORLD_SIZE=2"); c.code != -1 && left != nil {
					t.Errorf("processes %v outlived the launcher", left)
				}
			})
		}
	})
}

func TestClosedOutputEndsTheJob(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		j := s.start(launch{adjust: func(cmd *exec.Cmd) { cmd.Stdout = writer }},
			"-n", "2", "--grace", "200ms", "sh", "-c", family+"while :; do echo more; sleep 0.02; done")
		_ = writer.Close()
		if _, err := bufio.NewReader(reader).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		_ = reader.Close() // as head does
		j.exits(128 + int(syscall.SIGPIPE))
	})
}

func TestStoppingOneJobSparesAnother(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		script := "sleep 600 &\necho ready\n" + gate + "kill $! && echo whole"
		stopped, spared := s.shell("-n 2", script), s.shell("-n 2", script)
		spared.printsTimes(2, "ready")
		stopped.printsTimes(2, "ready").signal(syscall.SIGTERM)
		stopped.exits(143)
		spared.openGate().exits(0).printedLines("ready", "ready", "whole", "whole")
	})
}
