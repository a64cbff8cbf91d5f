package app

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"polaunch": func() { os.Exit(Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
}

// TestScripts runs the command lines in testdata, none of which starts a job.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"refused": refused},
	})
}

// refused TEXT ARGS... expects exit code 2, nothing on stdout, and TEXT on stderr.
func refused(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("polaunch", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 {
		ts.Fatalf("got %v, want exit code 2", err)
	}
	if ts.ReadFile("stdout") != "" || !strings.Contains(ts.ReadFile("stderr"), args[0]) {
		ts.Fatalf("want only an error with %q", args[0])
	}
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			path := testenv.Program(t, shell)
			var script strings.Builder
			if code := Main([]string{"completion", shell}, nil, &script, t.Output()); code != 0 {
				t.Fatalf("exit code %d", code)
			}
			for line, want := range map[string]string{
				"tr":                     "train",
				"-n 4 --hostfile run tr": "train",
				"--grace = 5s tr":        "train",
				"--transport n":          "nats",
				"train --res":            "--resume",
				"train --out x --dry":    "--dry-run",
				"--res":                  "",
				"--hostfile tr":          "",
				"python3 --dry":          "",
			} {
				// zsh calls a bash completion function in its emulation of sh.
				call := `[ -z "$ZSH_VERSION" ] || setopt ksharrays shwordsplit
					COMP_WORDS=(polaunch ` + line + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _polaunch; echo "${COMPREPLY[*]}"`
				cmd := exec.Command(path, "-c", "compdef() { :; }\n"+script.String()+call)
				cmd.Dir = t.TempDir()
				out, err := cmd.CombinedOutput()
				// zsh's compgen leaves it to the shell to match the typed part.
				offered := strings.Fields(string(out))
				typed := line[strings.LastIndex(line, " ")+1:]
				var matches []string
				for _, word := range offered {
					if strings.HasPrefix(word, typed) {
						matches = append(matches, word)
					}
				}
				if got := strings.Join(matches, " "); err != nil || got != want {
					t.Errorf("polaunch %s<TAB>: %q, %v; want %q", line, out, err, want)
				}
			}
		})
	}
}
