package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/race"
)

var (
	binDir string
	builds sync.Map // package path → func() (string, error)
)

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "polaunch-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	_ = os.Setenv("XDG_STATE_HOME", filepath.Join(binDir, "state"))
	// Jobs would inherit a signal that the tests were started ignoring, as under nohup. One that is caught is reset for them.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	m.Run()
}

// repo returns the absolute path of a file in the repository.
func repo(path string) string {
	abs, err := filepath.Abs(filepath.Join("..", path))
	if err != nil {
		panic(err)
	}
	return abs
}

// binary returns the path of polaunch.
func binary(t testing.TB) string { return build(t, "cmd/polaunch") }

// build compiles a main package of the repository, once, and returns the program's path.
func build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		if err := statSources(); err != nil {
			return "", err
		}
		out := filepath.Join(binDir, pkg, filepath.Base(pkg))
		cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", race.Enabled), "-o", out, repo(pkg))
		if text, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", pkg, err, text)
		}
		return out, nil
	}))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// statSources tells go test's cache that results depend on the whole tree: the
// cache sees the folders that a test lists, but not what go build reads.
var statSources = sync.OnceValue(func() error {
	return filepath.WalkDir(repo("."), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != repo(".") && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
})
