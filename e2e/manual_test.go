package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
)

// example is a command of the manual, and what the page says that it prints.
type example struct{ command, prints string }

var codeBlock = regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```")

func examplesOf(page string) (examples []example) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			if command, ok := strings.CutPrefix(line, "$ "); ok || block[1] == "sh" {
				command, _, _ = strings.Cut(strings.TrimSpace(command), "  #")
				examples = append(examples, example{command: strings.Replace(command, "go run ./cmd/polaunch", "polaunch", 1)})
			} else {
				examples[len(examples)-1].prints += line
			}
		}
	}
	return examples
}

var (
	ours = regexp.MustCompile(`^(echo \w+ \| )?polaunch |^mpicc `)
	// elsewhere matches a command that needs other machines, minutes, or a file that the page leaves to the reader.
	elsewhere = regexp.MustCompile(`-H [a-z]+\d?[:,]|--nnodes|[ /](train|fit)\.py$|[ =]train\.py|mpi-program|custom-model|\.onnx|--config |--metrics-addr|--detach --name run1|status 4ys3|stacks|runs/(clicks|a|newton) `)
)

// Each page's commands run in order, in a folder that has the checkout's examples and some small data.
// Those that cannot run here are at least parsed and placed.
func TestTheManualsCommandsRun(t *testing.T) {
	manyJobs(t)
	testenv.Linux(t)
	testenv.Program(t, "mpicc")
	python, table := testenv.Python(t), "x,y,kind\n"+strings.Repeat("1,2,a\n2,1,b\n3,3,a\n4,1,b\n", 50)
	for _, path := range append(must.Get(filepath.Glob(repo("docs/*.md"))), repo("README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			me := user(t)
			me.env = append(me.env, "PYTHON_EXEC="+python, "XDG_CACHE_HOME="+t.TempDir(), "PATH="+filepath.Dir(binary(t))+":"+os.Getenv("PATH"))
			for _, name := range []string{"examples", "configs", "scripts"} {
				_ = os.Symlink(repo(name), filepath.Join(me.dir, name))
			}
			for _, name := range []string{"train.csv", "test.csv", "new.csv", "my.csv", "book.txt"} {
				_ = os.WriteFile(filepath.Join(me.dir, name), []byte(table), 0o600)
			}
			for _, e := range examplesOf(readFile(t, path)) {
				if ours.MatchString(e.command) {
					e.run(t, me)
				}
			}
		})
	}
}

func (e example) run(t *testing.T, me launch) {
	command := e.command
	parsedOnly := elsewhere.MatchString(command) && !strings.Contains(command, "ddp/train.py") || strings.Contains(command, "--torch-backend")
	if parsedOnly {
		command = strings.Replace(command, "polaunch ", "polaunch --dry-run ", 1)
	}
	me.prefix = []string{"sh", "-c", command}
	j := me.start(t)
	code, stderr := j.wait(), j.stderr.String()
	switch {
	case parsedOnly:
		if code != 0 && !regexp.MustCompile(`no such file|does not exist|there is no |launches nothing`).MatchString(stderr) {
			t.Errorf("%s is refused: %s", e.command, stderr)
		}
	case code != 0 && !strings.Contains(e.prints, fmt.Sprint("code ", code)) && !strings.Contains(command, " compare "):
		t.Errorf("%s exits with %d: %s", e.command, code, stderr)
	default:
		printed := wordsOf(j.stdout.String() + stderr)
		for line := range strings.Lines(e.prints) {
			if !strings.Contains(line, "...") && !strings.Contains(printed, wordsOf(line)) {
				t.Errorf("%s does not print %q", e.command, line)
			}
		}
	}
}

var varying = regexp.MustCompile(`\S*[\d/]\S*|\s`)

// wordsOf drops the figures, paths and spacing, which vary from run to run.
func wordsOf(text string) string { return varying.ReplaceAllString(text, "") }
