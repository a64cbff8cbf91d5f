package syncdir

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/must"
)

func write(dir string, files map[string]string) {
	for name, text := range files {
		name = filepath.Join(dir, name)
		_ = os.MkdirAll(filepath.Dir(name), 0o755)
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			_ = os.Symlink(target, name)
		} else {
			_ = os.WriteFile(name, []byte(text), 0o644)
		}
	}
}

func read(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(name string, d fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(name); notLink == nil {
			files[name[len(dir)+1:]] = "->" + target
		} else if err == nil && !d.IsDir() {
			files[name[len(dir)+1:]] = string(must.Get(os.ReadFile(name)))
		}
		return nil
	})
	return files
}

// onHost returns a job's copy, and the files that were sent for it.
func onHost(dir, job string) (c *Copy, sent []string) {
	source := must.Get(Freeze(dir, job))
	defer source.Close()
	c = must.Get(Open(Key(dir, "host"), job))
	err := source.Send(must.Get(c.Fill(source.Entries)), func(pieces []Piece) (err error) {
		for _, p := range pieces {
			sent, err = append(sent, source.Entries[p.Entry].Path), cmp.Or(err, c.Write(p))
		}
		return err
	})
	return must.Get(c, err), slices.Compact(sent)
}

func TestOnlyWhatChangedIsSent(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dir := t.TempDir()
	write(dir, map[string]string{
		"a.py": "a", "lib/b.py": strings.Repeat("b", 2*pieceSize+1), "empty": "", ".git/HEAD": "x", "runs/out": "x", "lib/c.log": "x", "keep.log": "k",
		".gitignore": "\ufeffruns/\r\n*.log\r\n", ".polaunchignore": "!keep.log\n.*ignore",
	})
	for i, want := range []string{"a.py empty keep.log lib/b.py", "", "a.py", ""} {
		c, sent := onHost(dir, fmt.Sprint(i))
		if strings.Join(sent, " ") != want || len(read(c.Path())) != 4 {
			t.Errorf("job %d was sent %q, want %q", i, sent, want)
		}
		if i == 1 {
			write(dir, map[string]string{"a.py": "A"})
			write(c.Path(), map[string]string{"checkpoint": "mine"})
		}
		defer c.Close()
		if i != 2 {
			c.Close()
		}
	}
}

func TestEachJobGetsTheFolderAndKeepsWhatItWrote(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		t.Setenv("XDG_CACHE_HOME", t.TempDir())
		dir, outside := t.TempDir(), t.TempDir()
		names := rapid.SampledFrom([]string{"a", "b", "a/b", "b/a", "a/b/c"})
		var checks []func()
		for job := range 4 {
			_ = os.RemoveAll(dir)
			_ = os.Mkdir(dir, 0o755)
			write(dir, rapid.MapOf(names, rapid.SampledFrom([]string{"", "1", "2"})).Draw(r, "files"))
			write(dir, map[string]string{names.Draw(r, "link"): "->" + outside})
			c, _ := onHost(dir, fmt.Sprint(job))
			want := read(dir)
			if got := read(c.Path()); !maps.Equal(got, want) || len(read(outside)) > 0 {
				r.Fatalf("got %q, want %q", got, want)
			}
			own := map[string]string{}
			if name := rapid.SampledFrom([]string{"", "out", "a", "b"}).Draw(r, "written"); name == "out" || want[name] == "1" {
				own[name] = "3"
				write(c.Path(), own)
			}
			if maps.Copy(want, own); rapid.Bool().Draw(r, "ends") {
				want = own
				c.Close()
			}
			defer c.Close()
			checks = append(checks, func() {
				if got := read(c.Path()); !maps.Equal(got, want) {
					r.Fatalf("job %d is left with %q, want %q", job, got, want)
				}
			})
		}
		last, _ := onHost(dir, "last")
		last.Close()
		for _, check := range checks {
			check()
		}
	})
}

func TestTheLargestFilesAreNamed(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dir := t.TempDir()
	write(dir, map[string]string{"data/huge.bin": "", "a.py": "a"})
	_ = os.Truncate(filepath.Join(dir, "data/huge.bin"), 3*maxBytes)
	if _, err := Freeze(dir, "job"); err == nil || !strings.Contains(err.Error(), "are\n  3.0 GiB  data/huge.bin") {
		t.Errorf("got %v", err)
	}
}
