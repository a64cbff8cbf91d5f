package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/launcher/instance"
)

// Root is the checkpoints' folder inside a run's.
const Root = "checkpoints"

// Dir returns the folder of a step's checkpoint, inside the run's.
func Dir(step int) string { return fmt.Sprintf("%s/step-%08d", Root, step) }

// Store is the checkpoints of one run.
type Store struct {
	Folder *instance.Folder
	kept   []int // oldest first. Only the first commit lists the folder, so that none costs more for those before it.
}

// Write stores one file of a step's checkpoint, which counts once Commit lists it.
func (s *Store) Write(step int, file string, fill func(io.Writer) error) (Part, error) {
	name, sum := path.Join(Dir(step), file), sha256.New()
	if err := s.Folder.Replace(name, func(w io.Writer) error { return fill(io.MultiWriter(w, sum)) }); err != nil {
		return Part{}, err
	}
	info, err := s.Folder.Stat(name)
	if err != nil {
		return Part{}, err
	}
	return Part{File: file, Bytes: info.Size(), SHA256: hex.EncodeToString(sum.Sum(nil))}, nil
}

// WritePart stores one instance's pieces.
func (s *Store) WritePart(step, index int, pieces []Piece) (Part, error) {
	part, err := s.Write(step, fmt.Sprintf("part-%04d.safetensors", index), func(w io.Writer) error {
		return Encode(w, pieces, nil)
	})
	for _, p := range pieces {
		part.Pieces = append(part.Pieces, p.Range())
	}
	return part, err
}

// Commit makes a checkpoint of parts that are all written, and only then removes all but the newest keep.
func (s *Store) Commit(m Manifest, keep int) error {
	if err := s.Folder.Replace(path.Join(Dir(m.Step), ManifestFile), m.write); err != nil {
		return err
	}
	if err := errors.Join(s.Folder.Sync(Root), s.Folder.Sync(".")); err != nil {
		return err
	}
	var err error
	if s.kept == nil {
		s.kept, _, err = s.Steps()
		slices.Reverse(s.kept)
	} else {
		s.kept = append(s.kept, m.Step)
	}
	for ; len(s.kept) > keep; s.kept = s.kept[1:] {
		err = errors.Join(err, s.Remove(s.kept[0]))
	}
	return err
}

// Steps lists the committed checkpoints, newest first, and those whose save was cut short.
func (s *Store) Steps() (committed, unfinished []int, err error) {
	entries, err := s.Folder.List(Root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, entry := range entries {
		step, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "step-"))
		if err != nil || path.Base(Dir(step)) != entry.Name() || !entry.IsDir() {
			continue
		}
		switch _, err := s.Folder.Stat(path.Join(Dir(step), ManifestFile)); {
		case err == nil:
			committed = append(committed, step)
		case errors.Is(err, fs.ErrNotExist):
			unfinished = append(unfinished, step)
		default:
			return nil, nil, err
		}
	}
	slices.Sort(committed)
	slices.Reverse(committed)
	return committed, unfinished, nil
}

// Remove deletes a step's checkpoint, finished or not.
func (s *Store) Remove(step int) error {
	if err := s.Folder.RemoveAll(path.Join(Dir(step), ManifestFile)); err != nil {
		return err
	}
	return s.Folder.RemoveAll(Dir(step))
}

// SetAside renames a damaged checkpoint, so that it neither counts nor is overwritten.
func (s *Store) SetAside(step int) error {
	aside := Dir(step) + ".damaged"
	if err := s.Folder.RemoveAll(aside); err != nil {
		return err
	}
	return s.Folder.Rename(Dir(step), aside)
}

// Manifest reads the manifest of a committed checkpoint.
func (s *Store) Manifest(step int) (*Manifest, error) {
	r, err := s.Folder.Open(path.Join(Dir(step), ManifestFile))
	if err != nil {
		return nil, err
	}
	m, err := readManifest(r)
	if err == nil && m.Step != step {
		return nil, fmt.Errorf("%s is %w: it is that of step %d", ManifestFile, ErrDamaged, m.Step)
	}
	return m, err
}

// Read passes one file of a step's checkpoint to read. What read saw is to be trusted only if the result is nil.
func (s *Store) Read(step int, part Part, read func(io.Reader) error) error {
	r, err := s.Folder.Open(path.Join(Dir(step), part.File))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is %w: it is missing", part.File, ErrDamaged)
	} else if err != nil {
		return err
	}
	return part.verify(r, read)
}

// Load fills pieces from a checkpoint, reading only the parts that they overlap.
// After an error their values mean nothing.
func (s *Store) Load(m *Manifest, pieces []Piece) error {
	loader := NewLoader(pieces)
	for _, part := range m.Parts {
		if !loader.wants(part.Pieces...) {
			continue
		}
		err := s.Read(m.Step, part, func(r io.Reader) error {
			_, err := loader.Read(r, part.Bytes)
			return err
		})
		if err != nil {
			return err
		}
	}
	return loader.Complete()
}
