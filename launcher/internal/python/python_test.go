package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for command, want := range map[string]string{
		"python3 -u a.py -c":          "python3 -u|a.py -c",
		"python -X dev -Wmodule -m a": "python -X dev -Wmodule|-m a",
		"python -c pass":              "",
		"python -uc pass":             "",
		"python -":                    "",
		"python -m":                   "",
		"bash a.py":                   "",
	} {
		got := ""
		if interpreter, rest, ok := Split(strings.Fields(command)); ok {
			got = strings.Join(interpreter, " ") + "|" + strings.Join(rest, " ")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestTheLineIsTheMainThreadsInnermostOutsideLibraries(t *testing.T) {
	script := filepath.Join(t.TempDir(), "train.py")
	if err := os.WriteFile(script, []byte("main()\r\n    next(loader)\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	stacks, line := formatStacks(strings.ReplaceAll(`Current thread 0x3 (most recent call first):
  File "/env/site-packages/polaunch/_stacks.py", line 45 in _answer

Thread 0x2 (most recent call first):
  File "other.py", line 7 in feed

Thread 0x1 (most recent call first):
  File "/env/site-packages/torch/loader.py", line 9 in __next__
  File "SCRIPT", line 2 in main
  File "SCRIPT", line 1 in <module>
  File "/env/site-packages/polaunch/_preload.py", line 160 in <module>
`, "SCRIPT", script) + "\x00")
	want := strings.ReplaceAll(`Main thread (most recent call last):
  File "SCRIPT", line 1, in <module>
    main()
  File "SCRIPT", line 2, in main
    next(loader)
  File "/env/site-packages/torch/loader.py", line 9, in __next__
Another thread (most recent call last):
  File "other.py", line 7, in feed
`, "SCRIPT", script)
	if stacks != want || line != script+":2, in main: next(loader)" {
		t.Errorf("the line is %q, and the stacks are:\n%s", line, stacks)
	}
}

func FuzzFormatStacks(f *testing.F) {
	f.Add("Thread 0x1 (most recent call first):\n  File \"a.py\", line 1 in <module>\n")
	f.Fuzz(func(t *testing.T, dump string) { // with no slashes, it reads no source
		if stacks, line := formatStacks(strings.ReplaceAll(dump, "/", "")); stacks == "" && line != "" {
			t.Errorf("the line %q is in no stack", line)
		}
	})
}
