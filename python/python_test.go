// Package python lets go test ./... run the Python package's tests and linters.
package python

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/testenv"
)

func TestThePythonPackage(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	python := testenv.Python(t)
	// Having read the folders, a cached result lasts only until something in the wheel changes.
	for _, folder := range []string{"cmd", "collective", "internal", "launcher", "python", "replica", "worker"} {
		_ = filepath.WalkDir(filepath.Join("..", folder), func(string, fs.DirEntry, error) error { return nil })
	}
	for _, command := range []string{"ruff check python", "mypy python/polaunch", "pytest --quiet"} {
		args := strings.Fields(command)
		t.Run(args[0], func(t *testing.T) {
			if exec.Command(python, "-c", "import hatchling, "+args[0]).Run() != nil {
				testenv.Missing(t, "hatchling and "+args[0]+" in "+python)
			}
			cmd := exec.Command(python, append([]string{"-m"}, args...)...)
			cmd.Dir = ".."
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
