package syncdir

import (
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/textfile"
)

// A folder past these limits is not code.
const (
	maxBytes   = 1 << 30
	maxEntries = 200_000
)

// ownIgnoreFile is read after .gitignore, and so can take its patterns back.
const ownIgnoreFile = ".polaunchignore"

// Source is the launcher's copy of the user's folder.
type Source struct {
	*Copy
	Dir     string
	Entries []Entry

	resolved string // Dir with no links in it
}

// Key names the copies that one host has of one folder.
func Key(dir, host string) string {
	launcher, _ := os.Hostname()
	return fmt.Sprintf("%s-%.4x", strings.Trim(filepath.Base(dir), "./"), sha256.Sum256([]byte(launcher+"\x00"+dir+"\x00"+host)))
}

// Freeze copies a folder, given by its absolute path, as it is now.
func Freeze(dir, job string) (_ *Source, err error) {
	s := &Source{Dir: dir}
	if s.Copy, err = Open(Key(dir, ""), job); err != nil {
		return nil, err
	}
	if err = s.freeze(); err != nil {
		_, _ = s.root.RemoveAll(job), s.root.Remove(job+manifestSuffix)
		s.Close()
		return nil, err
	}
	return s, nil
}

// WorkingDir spells a directory inside the folder as the folder itself is spelt, whatever links lead there.
// One outside stays as it is, and the job runs at the top of the copy. So that is refused if the user has chosen it.
func (s *Source) WorkingDir(dir string, chosen bool) (string, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	rest, inside := s.inside(resolved)
	switch {
	case !inside && chosen:
		return "", fmt.Errorf("the job runs in the copy, and the working directory %s lies outside the folder", dir)
	case !inside:
		return dir, nil
	case rest != "." && !slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.Path == rest }):
		return "", fmt.Errorf("an ignore file leaves the working directory %s out of the copy", dir)
	}
	return filepath.Join(s.Dir, rest), nil
}

// inside returns an absolute path's place in the folder.
func (s *Source) inside(name string) (rest string, ok bool) {
	for _, top := range []string{s.resolved, s.Dir} {
		if rest, err := filepath.Rel(top, name); err == nil && filepath.IsLocal(rest) {
			return rest, true
		}
	}
	return "", false
}

// retarget makes a link lead to the copy of what it names, or to the same place if that lies outside the folder.
func (s *Source) retarget(link Entry) string {
	target := link.Content
	if !filepath.IsAbs(target) {
		target = filepath.Join(s.resolved, path.Dir(link.Path), target)
	}
	rest, inside := s.inside(target)
	if !inside {
		return target
	}
	relative, _ := filepath.Rel(path.Dir(link.Path), rest)
	return relative
}

func (s *Source) freeze() (err error) {
	if s.resolved, err = filepath.EvalSymlinks(s.Dir); err != nil {
		return err
	}
	if err := s.scan("", nil); err != nil {
		return err
	}
	if err := s.checkSize(); err != nil {
		return err
	}
	known := map[string]string{}
	for _, old := range s.earlier {
		for _, e := range old.entries {
			known[e.Stamp] = e.Content
		}
	}
	for i, e := range s.Entries {
		if !e.Mode.IsRegular() {
			continue
		}
		if s.Entries[i].Content = known[e.Stamp]; e.Stamp == "" || known[e.Stamp] == "" {
			if err := s.digest(&s.Entries[i]); err != nil {
				return err
			}
		}
	}
	missing, err := s.Fill(s.Entries)
	for _, i := range missing {
		e := s.Entries[i]
		if err := s.copyFrom(e, func() (*os.File, error) { return os.Open(filepath.Join(s.Dir, e.Path)) }); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return err
}

func (s *Source) digest(e *Entry) error {
	f, err := os.Open(filepath.Join(s.Dir, e.Path))
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.CopyN(hash, f, e.Size)
	e.Content = string(hash.Sum(nil))
	return err
}

// scan lists a folder's entries, less those that its own ignore files, or those above it, name.
func (s *Source) scan(folder string, patterns []gitignore.Pattern) error {
	dir := filepath.Join(s.Dir, folder)
	list, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	domain := strings.FieldsFunc(folder, func(r rune) bool { return r == '/' })
	if patterns, err = readIgnored(dir, list, domain, patterns); err != nil {
		return err
	}
	ignored := gitignore.NewMatcher(patterns)
	for _, d := range list {
		isCache := filepath.Join(dir, d.Name()) == filepath.Dir(s.root.Name())
		if d.Name() == ".git" || isCache || d.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || ignored.Match(append(slices.Clip(domain), d.Name()), d.IsDir()) {
			continue
		}
		e, err := describe(dir, d)
		if err != nil {
			return err
		}
		if e.Path = path.Join(folder, d.Name()); e.Mode.Type() == fs.ModeSymlink {
			e.Content = s.retarget(e)
		}
		if s.Entries = append(s.Entries, e); len(s.Entries) > maxEntries {
			return fmt.Errorf("it has more than %d files, at %s; list data in %s", maxEntries, dir, ownIgnoreFile)
		}
		if d.IsDir() {
			if err := s.scan(e.Path, patterns); err != nil {
				return err
			}
		}
	}
	return nil
}

func readIgnored(dir string, list []fs.DirEntry, domain []string, patterns []gitignore.Pattern) ([]gitignore.Pattern, error) {
	for _, d := range list {
		if d.Name() != ".gitignore" && d.Name() != ownIgnoreFile {
			continue
		}
		text, err := textfile.Read(filepath.Join(dir, d.Name()), pieceSize)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
				patterns = append(slices.Clip(patterns), gitignore.ParsePattern(line, domain))
			}
		}
	}
	return patterns, nil
}

// settled is how old a change must be for another to be sure to get a later time.
const settled = 50 * time.Millisecond

func describe(dir string, d fs.DirEntry) (e Entry, err error) {
	var stat unix.Stat_t
	name := filepath.Join(dir, d.Name())
	if err := unix.Lstat(name, &stat); err != nil {
		return e, &fs.PathError{Op: "lstat", Path: name, Err: err}
	}
	switch e.Mode = d.Type() | fs.FileMode(stat.Mode).Perm(); d.Type() {
	case fs.ModeSymlink:
		e.Content, err = os.Readlink(name)
	case 0:
		e.Size, e.ModTime = stat.Size, stat.Mtim.Nano()
		if time.Since(time.Unix(0, stat.Ctim.Nano())) > settled {
			e.Stamp = fmt.Sprint(stat.Ino, stat.Size, e.ModTime, stat.Ctim.Nano())
		}
	}
	return e, err
}

func (s *Source) checkSize() error {
	var total int64
	for _, e := range s.Entries {
		total += e.Size
	}
	if total <= maxBytes {
		return nil
	}
	text := fmt.Sprintf("it holds %s, and the limit is %s; list data in %s. The largest files are", humanize.IBytes(uint64(total)), humanize.IBytes(maxBytes), ownIgnoreFile)
	largest := slices.SortedFunc(slices.Values(s.Entries), func(a, b Entry) int { return cmp.Compare(b.Size, a.Size) })
	for _, e := range largest[:min(len(largest), 5)] {
		text += fmt.Sprintf("\n  %s  %s", humanize.IBytes(uint64(e.Size)), e.Path)
	}
	return errors.New(text)
}

// Send reads the files that a host lacks, and hands them over in batches. It is safe for concurrent use.
func (s *Source) Send(missing []int, send func([]Piece) error) error {
	var batch []Piece
	size := 0
	for _, i := range missing {
		f, err := s.root.Open(s.name(s.Entries[i]))
		if err != nil {
			return err
		}
		err = readPieces(f, s.Entries[i].Size, func(offset int64, data []byte) (err error) {
			if batch, size = append(batch, Piece{i, offset, data}), size+len(data); size >= pieceSize {
				batch, size, err = nil, 0, send(batch)
			}
			return err
		})
		if _ = f.Close(); err != nil {
			return err
		}
	}
	if batch == nil {
		return nil
	}
	return send(batch)
}

// Request is a call to an agent, before any other. The first has the entries, and is answered
// with a [Reply]. Those that follow have pieces.
type Request struct {
	Key, Job string
	Entries  []Entry
	Pieces   []Piece
}

// Reply gives a copy's place, and what it lacks.
type Reply struct {
	Path    string
	Missing []int
}

func init() {
	gob.Register(Request{})
	gob.Register(Reply{})
}
