package e2e

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
)

// manyLines writes numbered lines, some longer than a pipe's buffer, in blocks that end mid-line.
const manyLines = `awk -v rank=$RANK 'BEGIN {
	for (fill = rank; length(fill) < 100000;) fill = fill fill
	for (i = 0; i < 1000; i++) print rank, i, substr(fill, 1, i % 100 == 7 ? 100000 : i + 1)
}'`

func TestLinesStayWholeAndInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		for _, tag := range []string{"yes", "no"} {
			var next [4]int
			for line := range strings.Lines(s.shell("-n 4 --tag-output="+tag, manyLines).exits(0).stdout.String()) {
				words := strings.Fields(line)
				if tag == "yes" {
					words = words[len(words)-3:]
				}
				rank := int(words[0][0]-'0') % 4
				length := next[rank] + 1
				if next[rank]%100 == 7 {
					length = 100000
				}
				if want := fmt.Sprintf("%d %d %s\n", rank, next[rank], strings.Repeat(words[0], length)); !strings.HasSuffix(line, want) ||
					(line == want) != (tag == "no") {
					t.Fatalf("with --tag-output=%s, got %.80q for %.80q", tag, line, want)
				}
				next[rank]++
			}
			if next != [4]int{1000, 1000, 1000, 1000} {
				t.Errorf("with --tag-output=%s, the instances' lines number %v", tag, next)
			}
		}
	})
}

func TestTagsNameHostAndInstance(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		j := s.shell("-n 2 --tag-output --only-output-from-instance 1", "echo out; echo err >&2").exits(0)
		for text, stream := range map[string]*transcript{"out": &j.stdout, "err": &j.stderr} {
			if !regexp.MustCompile(`^\W*` + s.lastHost() + `\W+1\W+` + text + `\n$`).MatchString(stream.String()) {
				t.Errorf("std%s is %q", text, stream)
			}
		}
	})
}

func TestBytesPassUnchanged(t *testing.T) {
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data) // it never fails
	everywhere(t, func(t *testing.T, s site) {
		j := s.start(launch{stdin: strings.NewReader(string(data))}, "-n", "2", "cat").exits(0)
		if got := j.stdout.String(); got != string(data) {
			t.Errorf("%d bytes came back as %d others", len(data), len(got))
		}
	})
}

func TestPromptsAndProgressBarsShowAtOnce(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		for _, tag := range []string{"yes", "no"} {
			j := s.shell("-n 2 --tag-output="+tag, `[ $RANK = 0 ] && printf '(Pdb) ' || printf '\r 10%%\r 20%%' >&2`+"\n"+gate)
			j.prints(`\(Pdb\) `)
			j.prints(`10%\r.* 20%`)
			j.openGate().exits(0)
		}
	})
}

func TestLogDirHasAFileForEachInstanceAndAttempt(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		j := s.shell("-n 2 --max-restarts 1 --log-dir logs --redirects 2", `echo "out $RANK/$TORCHELASTIC_RESTART_COUNT"; echo hidden >&2
			[ $TORCHELASTIC_RESTART_COUNT = 1 ] && exit
			`+gate+"exit 1")
		j.printsTimes(2, "/0").openGate().exits(0)
		var logs []string
		_ = filepath.WalkDir(filepath.Join(j.dir, "logs"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				lines := strings.Split(strings.TrimSpace(readFile(t, path)), "\n")
				slices.Sort(lines)
				logs = append(logs, strings.Join(lines, ", "))
			}
			return err
		})
		slices.Sort(logs)
		if want := []string{"hidden, out 0/0", "hidden, out 0/1", "hidden, out 1/0", "hidden, out 1/1"}; !slices.Equal(logs, want) {
			t.Errorf("the logs hold %q, want %q", logs, want)
		}
		if slices.Contains(strings.Split(j.stderr.String(), "\n"), "hidden") {
			t.Error("a redirected stream reached the screen")
		}
	})
}

func TestOneInstancesStreamsKeepTheirOrderInOneFile(t *testing.T) {
	everyWay(t, func(t *testing.T, s site) {
		l := launch{prefix: []string{"sh", "-c", `exec "$@" 2>&1`, "sh"}}
		j := s.start(l, "-n", "2", "sh", "-c", "[ $RANK = 0 ] || for i in $(seq 200); do echo $i; echo $i. >&2; done").exits(0)
		var want string
		for i := 1; i <= 200; i++ {
			want += fmt.Sprintf("%d\n%[1]d.\n", i)
		}
		if j.stdout.String() != want {
			t.Error("the lines are out of order")
		}
	})
}

func TestATagNarrowsTheTerminal(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		j, _ := s.atTerminal(launch{env: []string{"COLUMNS=80"}}, "-n", "2", "sh", "-c", "echo $(stty size <&2) $COLUMNS")
		if m := j.prints(`^(\S+ )24 (\d+) (\d+)`); m[2] != fmt.Sprint(80-len(m[1])) || m[3] != m[2] {
			t.Errorf("got %q", m[0])
		}
		j.exits(0)
	})
}

func TestAResizeReachesTheInstancesThatAreLeft(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		j, terminal := s.atTerminal(launch{}, "-n", "4", "sh", "-c", `echo ready; [ $RANK = 0 ] || exit 0
			until stty size <&2 | grep '^50 '; do sleep 0.05; done`)
		j.printsTimes(4, "ready")
		if err := pty.Setsize(terminal, &pty.Winsize{Cols: 120, Rows: 50}); err != nil {
			t.Fatal(err)
		}
		if m := j.prints(`(\S+ )50 (\d+)\r`); m[2] != fmt.Sprint(120-len(m[1])) {
			t.Errorf("got %q", m[0])
		}
		j.exits(0)
	})
}

// An instance can hand its output to a process that the job did not start, such as ssh's control master.
func TestAJobEndsWhileAnotherProcessHoldsItsOutput(t *testing.T) {
	t.Parallel()
	testenv.Linux(t)
	atTerminal := func(s site, l launch, args ...string) *job { j, _ := s.atTerminal(l, args...); return j }
	for name, c := range map[string]struct {
		start  func(site, launch, ...string) *job
		writes bool
	}{"quiet pipe": {site.start, false}, "quiet terminal": {atTerminal, false}, "busy pipe": {site.start, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := c.start(site{t: t}, launch{}, "-n", "1", "sh", "-c", "echo /proc/$$/fd/1\n"+gate+"echo last")
			output := must.Get(os.OpenFile(j.prints(`/proc/\d+/fd/1`)[0], os.O_WRONLY|syscall.O_NOCTTY, 0))
			defer output.Close()
			j.openGate().prints("last")
			for end := time.Now().Add(patience); c.writes; time.Sleep(50 * time.Millisecond) {
				if _, err := output.WriteString("more\n"); err != nil {
					break
				} else if time.Now().After(end) {
					t.Fatal("the job still reads")
				}
			}
			j.exits(0)
		})
	}
}
