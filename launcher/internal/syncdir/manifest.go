package syncdir

import (
	"encoding/gob"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// format is the version of a manifest. A copy with another is left alone.
const format = 1

// Entry is a file, a folder or a link.
type Entry struct {
	Path    string // with slashes
	Mode    fs.FileMode
	Size    int64
	ModTime int64
	// Content is a file's SHA-256, or a link's target.
	Content string
	// Stamp changes when the user's own file does. The launcher alone keeps it, to spare the hashing.
	Stamp string
}

// describes reports whether a file of a copy is untouched. Copies have the time of the original, so any write shows.
func (e Entry) describes(info fs.FileInfo) bool {
	return info.Mode().Type() == e.Mode.Type() &&
		(e.Mode.IsDir() || info.ModTime().UnixNano() == e.ModTime && info.Size() == e.Size && info.Mode() == e.Mode || e.Mode.Type() == fs.ModeSymlink)
}

type manifest struct {
	Format  int
	Entries []Entry
}

const manifestSuffix = ".manifest"

// earlier is another job's copy.
type earlier struct {
	name    string
	entries []Entry
	// lock is held if the job has ended, and nil otherwise.
	lock *os.File
}

// readEarlier returns the copies under root but one, newest first.
func readEarlier(root *os.Root, except string) (copies []*earlier) {
	names, _ := fs.Glob(root.FS(), "*"+manifestSuffix)
	times := map[*earlier]time.Time{}
	for _, name := range names {
		c := &earlier{name: strings.TrimSuffix(name, manifestSuffix)}
		f, err := root.OpenFile(name, os.O_RDWR, 0)
		if err != nil {
			continue
		}
		var m manifest
		ended := c.name != except && tryLock(f) == nil
		if info, err := f.Stat(); err == nil && c.name != except && gob.NewDecoder(f).Decode(&m) == nil && m.Format == format {
			if c.entries, times[c], copies = m.Entries, info.ModTime(), append(copies, c); ended {
				c.lock = f
				continue
			}
		}
		_ = f.Close()
	}
	slices.SortFunc(copies, func(a, b *earlier) int { return times[b].Compare(times[a]) })
	return copies
}

func tryLock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

// survey returns the entries that are untouched, by path, and whether there is nothing else. It follows no link.
func (c *earlier) survey(root *os.Root) (untouched map[string]Entry, pristine bool) {
	listed := make(map[string]Entry, len(c.entries))
	for _, e := range c.entries {
		listed[e.Path] = e
	}
	untouched, pristine = make(map[string]Entry, len(listed)), true
	top := filepath.Join(root.Name(), c.name)
	err := filepath.WalkDir(top, func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == top {
			return err
		}
		e, known := listed[path[len(top)+1:]]
		info, err := d.Info()
		if known = known && err == nil && e.describes(info); known && e.Mode.Type() == fs.ModeSymlink {
			target, _ := os.Readlink(path)
			known = target == e.Content
		}
		if known {
			untouched[e.Path] = e
		} else if pristine = false; d.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return untouched, pristine && err == nil
}

// clean removes what is untouched of an ended job's copy, and then forgets the copy.
func (c *earlier) clean(root *os.Root) {
	untouched, _ := c.survey(root)
	for _, e := range slices.Backward(c.entries) { // so a folder comes after what it holds
		if _, ok := untouched[e.Path]; ok {
			_ = root.Remove(path.Join(c.name, e.Path))
		}
	}
	_, _, _ = root.Remove(c.name), root.Remove(c.name+partSuffix), root.Remove(c.name+manifestSuffix)
}

// maxIdle is how long the last copy of a folder is kept for another job to take its files from.
const maxIdle = 30 * 24 * time.Hour

// cleanIdle cleans up after the folders that have not been copied for long.
func cleanIdle(cache string) {
	dirs, _ := os.ReadDir(cache)
	for _, dir := range dirs {
		if info, err := dir.Info(); err != nil || time.Since(info.ModTime()) < maxIdle {
			continue
		}
		if root, err := os.OpenRoot(filepath.Join(cache, dir.Name())); err == nil {
			for _, c := range readEarlier(root, "") {
				if c.lock != nil {
					c.clean(root)
					_ = c.lock.Close()
				}
			}
			_, _ = root.Close(), os.Remove(root.Name())
		}
	}
}
