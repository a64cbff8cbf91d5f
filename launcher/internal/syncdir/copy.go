package syncdir

import (
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Copy is one job's copy of a folder on one host. It is for one goroutine.
type Copy struct {
	root    *os.Root
	job     string
	lock    *os.File
	earlier []*earlier
	entries []Entry

	// Of the file that [Copy.Write] has begun:
	file *os.File
	hash hash.Hash
}

// Open claims a job's copy among those with this key. It is empty, unless the job has had it before.
func Open(key, job string) (_ *Copy, err error) {
	cache := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache")), "polaunch", "sync")
	if !filepath.IsAbs(cache) || !filepath.IsLocal(key) {
		return nil, errors.New("there is no cache folder: set HOME or XDG_CACHE_HOME")
	}
	if err := os.MkdirAll(filepath.Join(cache, key), 0o700); err != nil {
		return nil, err
	}
	c := &Copy{job: job}
	if c.root, err = os.OpenRoot(filepath.Join(cache, key)); err != nil {
		return nil, err
	}
	if c.lock, err = c.root.OpenFile(job+manifestSuffix, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		_ = c.root.Close()
		return nil, err
	}
	_ = tryLock(c.lock) // which the job's last agent may hold for a moment yet
	c.earlier = readEarlier(c.root, job)
	cleanIdle(cache)
	return c, nil
}

// Path returns the copy's folder.
func (c *Copy) Path() string { return filepath.Join(c.root.Name(), c.job) }

// Close lets other jobs take the copy's files.
func (c *Copy) Close() {
	for _, e := range c.earlier {
		_ = e.lock.Close()
	}
	_, _, _ = c.file.Close(), c.lock.Close(), c.root.Close()
}

func (c *Copy) name(e Entry) string { return path.Join(c.job, e.Path) }

// Fill makes the copy hold these entries, which have each folder before what is in it.
// It returns the indexes of the files that no earlier copy has, for [Copy.Write].
func (c *Copy) Fill(entries []Entry) (missing []int, err error) {
	c.entries = entries
	present, err := c.adopt()
	if err != nil {
		return nil, err
	}
	if err := gob.NewEncoder(c.lock).Encode(manifest{format, entries}); err != nil {
		return nil, err
	}
	_ = tryLock(c.lock)
	sources := sync.OnceValue(c.sources)
	for i, e := range entries {
		switch {
		case !filepath.IsLocal(e.Path):
			err = fmt.Errorf("%s lies outside the folder", e.Path)
		case present(e):
		case e.Mode.IsDir():
			err = c.root.Mkdir(c.name(e), e.Mode.Perm()|0o700)
		case e.Mode.Type() == fs.ModeSymlink:
			err = c.root.Symlink(e.Content, c.name(e))
		case !c.take(e, sources()):
			missing = append(missing, i)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, e := range c.earlier {
		if e.lock != nil {
			e.clean(c.root)
			_ = e.lock.Close()
		}
	}
	c.earlier = nil
	return missing, nil
}

// adopt makes the copy's folder, and says what is in it already. If an ended job wrote nothing
// in its copy, that becomes this one, less what has changed.
func (c *Copy) adopt() (present func(Entry) bool, err error) {
	if _, err := c.root.Lstat(c.job); err == nil { // of the job's last agent here, with whatever the job has made of it
		return func(e Entry) bool { _, err := c.root.Lstat(c.name(e)); return err == nil }, nil
	}
	var untouched map[string]Entry
	i := slices.IndexFunc(c.earlier, func(old *earlier) (pristine bool) {
		if old.lock != nil {
			untouched, pristine = old.survey(c.root)
		}
		return pristine && c.root.Rename(old.name, c.job) == nil
	})
	if i < 0 {
		return func(Entry) bool { return false }, c.root.Mkdir(c.job, 0o700)
	}
	kept := make(map[string]bool, len(c.entries))
	for _, e := range c.entries {
		old, found := untouched[e.Path]
		kept[e.Path] = found && (old.Mode == e.Mode || old.Mode.IsDir() && e.Mode.IsDir()) && old.Content == e.Content
		if kept[e.Path] && old.ModTime != e.ModTime && e.Mode.IsRegular() {
			err = cmp.Or(err, c.stamp(e))
		}
	}
	for _, e := range slices.Backward(c.earlier[i].entries) {
		if !kept[e.Path] {
			_ = c.root.Remove(c.name(e))
		}
	}
	return func(e Entry) bool { return kept[e.Path] }, err
}

// source is an untouched file of an earlier copy.
type source struct {
	name string
	free bool // to be moved, since its job has ended
}

func (c *Copy) sources() map[string]source {
	byContent := map[string]source{}
	for _, old := range c.earlier {
		untouched, _ := old.survey(c.root)
		for _, e := range untouched {
			if e.Mode.IsRegular() && !byContent[e.Content].free {
				byContent[e.Content] = source{path.Join(old.name, e.Path), old.lock != nil}
			}
		}
	}
	return byContent
}

// take reports whether it has got a file from an earlier copy.
func (c *Copy) take(e Entry, sources map[string]source) bool {
	from, found := sources[e.Content]
	if from.free && c.root.Rename(from.name, c.name(e)) == nil {
		sources[e.Content] = source{name: c.name(e)}
		return c.stamp(e) == nil
	}
	return found && c.copyFrom(e, func() (*os.File, error) { return c.root.Open(from.name) }) == nil
}

func (c *Copy) copyFrom(e Entry, open func() (*os.File, error)) error {
	f, err := open()
	if err != nil {
		return err
	}
	defer f.Close()
	return readPieces(f, e.Size, func(offset int64, data []byte) error { return c.write(e, offset, data) })
}

// pieceSize is the most of a file that is held in memory at once.
const pieceSize = 1 << 20

// readPieces gives at least one piece.
func readPieces(f io.Reader, size int64, use func(offset int64, data []byte) error) error {
	for offset := int64(0); offset == 0 || offset < size; offset += pieceSize {
		data := make([]byte, min(size-offset, pieceSize))
		if _, err := io.ReadFull(f, data); err != nil {
			return errChanged
		}
		if err := use(offset, data); err != nil {
			return err
		}
	}
	return nil
}

var errChanged = errors.New("it changed while it was being copied; try again, or list it in " + ownIgnoreFile)

// Piece is a part of a missing file.
type Piece struct {
	Entry  int
	Offset int64
	Data   []byte
}

// Write takes the pieces of the missing files, in order.
func (c *Copy) Write(p Piece) error { return c.write(c.entries[p.Entry], p.Offset, p.Data) }

func (c *Copy) write(e Entry, offset int64, data []byte) (err error) {
	if offset == 0 {
		_, c.hash = c.file.Close(), sha256.New()
		if c.file, err = c.root.OpenFile(c.job+partSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
	}
	if _, err := io.MultiWriter(c.file, c.hash).Write(data); err != nil || offset+int64(len(data)) < e.Size {
		return err
	}
	if string(c.hash.Sum(nil)) != e.Content {
		err = errChanged
	}
	if err = cmp.Or(err, c.file.Close()); err != nil {
		return err
	}
	if err := c.root.Rename(c.job+partSuffix, c.name(e)); err != nil {
		return err
	}
	return c.stamp(e)
}

// partSuffix keeps a file out of the copy until it is whole.
const partSuffix = ".part"

func (c *Copy) stamp(e Entry) error {
	return cmp.Or(c.root.Chmod(c.name(e), e.Mode.Perm()), c.root.Chtimes(c.name(e), time.Time{}, time.Unix(0, e.ModTime)))
}
