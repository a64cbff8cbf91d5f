package options

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/launcher"
)

// Ineffective words a notice about the given flags that mean nothing to this kind of job, if there are any.
// Of other programs than Python, nobody knows whether they will join.
func (l *Launch) Ineffective(job *launcher.Job) (notice string) {
	var kind string
	var idle, given []string
	switch {
	case job.Builtin:
		kind, idle = "a built-in command", []string{"module", "no-python", "run-path", "tag-output", "stdin", "torch-backend", "mpi", "mca"}
	case job.Command != nil && strings.HasPrefix(filepath.Base(job.Command[0]), "python"):
		kind, idle = "a Python program", []string{"offline-mode"}
		if job.TorchBackend == "" && lacksPackage(job.Command) {
			kind += " that does not use the polaunch package"
			idle = append(idle, "transport", "algo", "kernels", "nats-url", "nats-creds", "collective-timeout")
		}
	}
	for _, name := range idle {
		if l.given(name) {
			given = append(given, Dashed(name))
		}
	}
	if given == nil {
		return ""
	}
	return "of no effect on " + kind + ": " + strings.Join(given, ", ")
}

// lacksPackage reports whether a Python command shows no sign of using our package. A module may.
func lacksPackage(command []string) bool {
	return !slices.ContainsFunc(command[1:], func(word string) bool {
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && filepath.Ext(word) == ".py" {
			source, _ := os.ReadFile(word)
			word = string(source)
		}
		return word == "-m" || strings.Contains(word, "polaunch")
	})
}
