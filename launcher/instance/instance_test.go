package instance_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
)

func join(t *testing.T, options ...instance.Option) *instance.Instance {
	in := must.Get(instance.Join(t.Context(), options...))
	t.Cleanup(func() { _ = in.Close() })
	return in
}

func TestWithNoLauncher(t *testing.T) {
	in := join(t, instance.DefaultReplicas(3))
	if in.Launched() || in.Count() != 1 || in.Replicas() != 3 || in.LocalReplicas() != 3 || in.Group(2).Rank() != 2 {
		t.Errorf("got instance %d of %d, with %d replicas", in.Index(), in.Count(), in.Replicas())
	}
	if found, err := in.LoadSnapshot(t.Context(), nil); found || err != nil || in.SnapshotDue(1) || in.SnapshotDue(1000) {
		t.Errorf("snapshots are in use: %v", err)
	}
	shared := must.Get(in.Shared(t.Context(), "key", func(w io.Writer) error {
		_, err := io.WriteString(w, "bytes")
		return err
	}))
	if string(shared) != "bytes" {
		t.Errorf("shared %q", shared)
	}
}

func TestFilesOfAnySizeComeBack(t *testing.T) {
	folder := must.Get(join(t).OpenFolder(t.Context(), t.TempDir()))
	for _, size := range []int{0, 1, 256<<10 - 1, 256 << 10, 600_000, 3_000_001} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		for i, open := range []func(string) (*instance.Writer, error){folder.Create, folder.Append} {
			w := must.Get(open("a/b/file"))
			must.Get(w.Write(content[i*size/2 : (i+1)*size/2]))
			if err := w.Close(); err != nil {
				t.Fatal(err)
			}
		}
		if got := must.Get(io.ReadAll(must.Get(folder.Open("a/b/file")))); !bytes.Equal(got, content) {
			t.Errorf("%d bytes came back as %d others", size, len(got))
		}
	}
	if err := folder.Truncate("a/b/file", 100); err != nil {
		t.Fatal(err)
	}
	if err := iotest.TestReader(must.Get(folder.Open("a/b/file")), must.Get(io.ReadAll(must.Get(folder.Open("a/b/file"))))); err != nil {
		t.Error(err)
	}
}

func TestReplaceKeepsTheOldContentOnFailure(t *testing.T) {
	folder := must.Get(join(t).OpenFolder(t.Context(), t.TempDir()))
	for _, c := range []struct {
		content string
		err     error
	}{{"old", nil}, {"new", io.ErrUnexpectedEOF}} {
		err := folder.Replace("file", func(w io.Writer) error {
			must.Get(io.WriteString(w, c.content))
			return c.err
		})
		if !errors.Is(err, c.err) {
			t.Errorf("got %v, want %v", err, c.err)
		}
	}
	if got := must.Get(io.ReadAll(must.Get(folder.Open("file")))); string(got) != "old" || len(must.Get(folder.List("."))) != 1 {
		t.Errorf("the file holds %q, in a folder of %v", got, must.Get(folder.List(".")))
	}
	if _, err := folder.Open("other"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), folder.Path()) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestWriteFileNeitherTakesNorHeedsALock(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path, writer, other := filepath.Join(dir, "file"), join(t), join(t)
	for _, content := range []string{"before the lock", "under it"} {
		err := writer.WriteFile(t.Context(), path, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		})
		if got, _ := os.ReadFile(path); err != nil || string(got) != content {
			t.Errorf("the file holds %q, not %q: %v", got, content, err)
		}
		must.Get(other.OpenFolder(t.Context(), dir))
	}
}

func TestALostWriteFailsTheClose(t *testing.T) {
	folder := must.Get(join(t).OpenFolder(t.Context(), t.TempDir()))
	w := must.Get(folder.Create("file"))
	if err := folder.RemoveAll("file"); err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(make([]byte, 512<<10))
	if err := w.Close(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestLinksNeitherServerNorTrainer(t *testing.T) {
	for dependency := range strings.Lines(string(must.Get(exec.Command("go", "list", "-deps", ".").Output()))) {
		for _, heavy := range []string{"nats-server", "polaunch/worker", "polaunch/replica", "internal/supervisor"} {
			if strings.Contains(dependency, heavy) {
				t.Errorf("it links %s", dependency)
			}
		}
	}
}
