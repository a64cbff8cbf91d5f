package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const (
	format = 1
	// ManifestFile is the file whose presence makes a folder a checkpoint.
	ManifestFile     = "manifest.json"
	maxManifestBytes = 256 << 20
)

// ErrDamaged marks a checkpoint whose bytes are not those that were written.
var ErrDamaged = errors.New("damaged")

// Manifest describes a complete checkpoint.
type Manifest struct {
	Format int `json:"format"`
	Progress
	Run
	Parts []Part `json:"parts"`
}

// Progress is the state that is not a tensor. Random numbers and the position in
// the data follow from the step and the config's seed.
type Progress struct {
	Step int     `json:"step"`
	Loss float64 `json:"loss"` // of that step
	// Timed and Sent let the summary cover the attempts that led here.
	Timed Stretch        `json:"timed"`
	Sent  record.Traffic `json:"bytes_sent"`
	// The optimizer's counters: the steps that were not skipped, and automatic loss scaling's state.
	Updates    int     `json:"updates"`
	LossScale  float64 `json:"loss_scale,omitempty"`
	CleanSteps int     `json:"clean_steps,omitempty"`
	Selection
}

// Selection is what the validation data has shown so far.
type Selection struct {
	Validated int     `json:"validated,omitempty"` // the last step that was
	BestStep  int     `json:"best_step,omitempty"`
	BestLoss  float64 `json:"best_loss,omitempty"`
}

// Stretch is a number of steps, and how long they took.
type Stretch struct {
	Steps   int     `json:"steps"`
	Seconds float64 `json:"seconds"`
}

// Run is what stays the same from one checkpoint of a job to the next.
type Run struct {
	Release  string   `json:"release"`
	Kernels  string   `json:"kernels"`
	Replicas int      `json:"replicas"`
	Config   string   `json:"config"` // config.yaml
	Data     string   `json:"data"`   // the training set's fingerprint
	Weights  []Tensor `json:"weights"`
}

// Tensor names a whole tensor.
type Tensor struct {
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
}

// Part is one file of a checkpoint.
type Part struct {
	File   string  `json:"file"`
	Bytes  int64   `json:"bytes"`
	SHA256 string  `json:"sha256"`
	Pieces []Range `json:"pieces,omitempty"`
}

// envelope is the manifest's file. The sum covers the exact bytes of Checkpoint, its format too.
type envelope struct {
	SHA256     string          `json:"sha256"`
	Checkpoint json.RawMessage `json:"checkpoint"`
}

func (m Manifest) write(w io.Writer) error {
	m.Format = format
	body, err := json.MarshalIndent(m, "", " ")
	if err == nil {
		_, err = fmt.Fprintf(w, "{\"sha256\": \"%x\", \"checkpoint\": %s}\n", sha256.Sum256(body), body)
	}
	return err
}

func readManifest(r io.Reader) (*Manifest, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxManifestBytes))
	if err != nil {
		return nil, err
	}
	var e envelope
	if json.Unmarshal(text, &e) != nil || fmt.Sprintf("%x", sha256.Sum256(e.Checkpoint)) != e.SHA256 {
		return nil, fmt.Errorf("%s is %w: it does not match its checksum", ManifestFile, ErrDamaged)
	}
	var version struct{ Format int }
	if err := json.Unmarshal(e.Checkpoint, &version); err != nil || version.Format != format {
		return nil, fault.Inputf("%s has format %d, and this release reads format %d", ManifestFile, version.Format, format)
	}
	m := &Manifest{}
	return m, json.Unmarshal(e.Checkpoint, m)
}

// verify passes the part's bytes to read, then holds them to the checksum. Damage
// outranks an error of read's, which it may have caused.
func (p Part) verify(r io.Reader, read func(io.Reader) error) error {
	sum := sha256.New()
	source := &stickyReader{r: io.TeeReader(r, sum)}
	readErr := read(source)
	if _, err := io.Copy(io.Discard, source); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != p.SHA256 {
		return fmt.Errorf("%s is %w: it does not match its checksum", p.File, ErrDamaged)
	}
	return readErr
}

// stickyReader repeats its first error, so that a failed transfer is never taken for damage.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

// Inspect reads the manifest of the checkpoint in a local folder, and verifies every part.
func Inspect(dir string) (*Manifest, error) {
	var m *Manifest
	err := withFile(filepath.Join(dir, ManifestFile), func(r io.Reader) (err error) {
		m, err = readManifest(r)
		return err
	})
	for i := 0; err == nil && i < len(m.Parts); i++ {
		err = withFile(filepath.Join(dir, filepath.Base(m.Parts[i].File)), func(r io.Reader) error {
			return m.Parts[i].verify(r, func(io.Reader) error { return nil })
		})
	}
	if err != nil {
		return nil, fault.Inputf("%s: %w", dir, err)
	}
	return m, nil
}

func withFile(path string, use func(io.Reader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}
