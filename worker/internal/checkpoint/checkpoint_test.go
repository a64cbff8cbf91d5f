package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	in, err := instance.Join(t.Context())
	must.Do(t, err)
	t.Cleanup(func() { in.Close() })
	folder, err := in.OpenFolder(t.Context(), dir)
	must.Do(t, err)
	return &Store{Folder: folder}
}

// save writes the tensor w = step, step+1, ... step+4 in two parts.
func save(t *testing.T, s *Store, step int) Manifest {
	t.Helper()
	m, w := Manifest{Progress: Progress{Step: step}}, ramp(step, 5)
	for i, p := range []Piece{{"w", 0, w[:2]}, {"w", 2, w[2:]}} {
		part, err := s.WritePart(step, i, []Piece{p})
		must.Do(t, err)
		m.Parts = append(m.Parts, part)
	}
	return m
}

func ramp(first, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(first + i)
	}
	return values
}

func load(s *Store, step int) ([]float32, error) {
	m, err := s.Manifest(step)
	if err != nil {
		return nil, err
	}
	w := make([]float32, 5)
	return w, s.Load(m, []Piece{{"w", 0, w}})
}

func TestAnyCutLoadsFromAnyOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 40000).Draw(t, "length")
		cut := func(values []float32) (pieces []Piece) {
			edges := append(rapid.SliceOfNDistinct(rapid.IntRange(0, n), 0, 5, rapid.ID).Draw(t, "cuts"), 0, n)
			slices.Sort(edges)
			for i := range edges[1:] {
				pieces = append(pieces, Piece{"a[b]", edges[i], values[edges[i]:edges[i+1]]})
			}
			return pieces
		}
		saved, loaded := ramp(1, n), make([]float32, n)
		loader := NewLoader(cut(loaded))
		for _, p := range cut(saved) {
			if len(p.Values) > 0 && loader.Complete() == nil {
				t.Fatal("complete before all parts were read")
			}
			var part bytes.Buffer
			must.Do(t, Encode(&part, []Piece{p}, nil))
			_, err := loader.Read(&part, int64(part.Len()))
			must.Do(t, err)
		}
		must.Do(t, loader.Complete())
		if !slices.Equal(saved, loaded) {
			t.Fatal("the values differ")
		}
	})
}

func TestOldCheckpointsGoOnlyAfterACommit(t *testing.T) {
	s := open(t, t.TempDir())
	expect := func(want string) {
		t.Helper()
		committed, unfinished, err := s.Steps()
		if got := fmt.Sprint(committed, unfinished, err); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect("[] [] <nil>")
	must.Do(t, s.Commit(save(t, s, 9), 2))
	must.Do(t, s.Commit(save(t, s, 10), 2))
	m := save(t, s, 200_000_000)
	expect("[10 9] [200000000] <nil>")
	must.Do(t, s.Commit(m, 2))
	expect("[200000000 10] [] <nil>")
	must.Do(t, s.SetAside(10))
	expect("[200000000] [] <nil>")
}

func TestNoDamageIsEverLoaded(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must.Do(t, s.Commit(save(t, s, 3), 1))
	files, _ := filepath.Glob(filepath.Join(dir, Dir(3), "*"))
	if len(files) != 3 {
		t.Fatalf("the checkpoint is %v", files)
	}
	for _, file := range files {
		good, err := os.ReadFile(file)
		must.Do(t, err)
		for i := range good {
			flipped := slices.Clone(good)
			flipped[i] ^= 1 << (i % 8)
			for _, bad := range [][]byte{flipped, good[:i]} {
				must.Do(t, os.WriteFile(file, bad, 0o644))
				// Only a change to the envelope's white space or letter case may pass.
				if w, err := load(s, 3); !errors.Is(err, ErrDamaged) && (err != nil || !slices.Equal(w, ramp(3, 5)) || !strings.HasSuffix(file, ".json")) {
					t.Fatalf("%s, byte %d: got %v, %v", file, i, w, err)
				}
			}
		}
		must.Do(t, os.WriteFile(file, good, 0o644))
	}
	must.Do(t, os.Remove(files[2]))
	if _, err := load(s, 3); !errors.Is(err, ErrDamaged) {
		t.Errorf("with a part missing: %v", err)
	}
}

func TestANewerFormatIsRefusedAndIsNotDamage(t *testing.T) {
	body := `{"format": 2, "parts": 7}`
	_, err := readManifest(strings.NewReader(fmt.Sprintf(`{"sha256": "%x", "checkpoint": %s}`, sha256.Sum256([]byte(body)), body)))
	if err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzLoader(f *testing.F) {
	var part bytes.Buffer
	must.Do(f, Encode(&part, []Piece{{"w", 1, ramp(0, 3)}}, nil))
	f.Add(part.Bytes())
	f.Fuzz(func(t *testing.T, part []byte) {
		guarded := make([]float32, 5)
		_, _ = NewLoader([]Piece{{"w", 1, guarded[1:4]}}).Read(bytes.NewReader(part), int64(len(part)))
		if guarded[0] != 0 || guarded[4] != 0 {
			t.Error("wrote outside the piece")
		}
	})
}
