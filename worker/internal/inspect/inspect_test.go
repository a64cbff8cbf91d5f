package inspect

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// describes expects each phrase in the description, however it is spaced.
func describes(t *testing.T, path string, phrases ...string) {
	t.Helper()
	var out strings.Builder
	must.Do(t, Path(&out, path))
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), phrase) {
			t.Errorf("no %q in\n%s", phrase, &out)
		}
	}
}

func refuses(t *testing.T, path, want string) {
	t.Helper()
	if err := Path(io.Discard, path); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestRunThroughItsLife(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) { must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)) }
	refuses(t, dir, "neither a run nor a complete checkpoint")
	refuses(t, filepath.Join(dir, "missing"), "no such file")

	in, err := instance.Join(t.Context())
	must.Do(t, err)
	defer in.Close()
	folder, err := in.OpenFolder(t.Context(), dir)
	must.Do(t, err)
	store := checkpoint.Store{Folder: folder}
	for step := 1; step <= 3; step++ {
		part, err := store.WritePart(step, 0, []checkpoint.Piece{{Name: "w", Values: make([]float32, 6)}})
		must.Do(t, err)
		m := checkpoint.Manifest{Parts: []checkpoint.Part{part}}
		m.Step, m.Weights = step, []checkpoint.Tensor{{Name: "w", Shape: []int{2, 3}}}
		if step < 3 {
			must.Do(t, store.Commit(m, 3))
		}
	}
	write(checkpoint.Dir(2)+"/part-0000.safetensors", "torn")
	write(record.MetricsFile, `{"step":3,"loss":0.25}`+"\n")
	describes(t, dir, "stopped before its end", "steps 3 last loss 0.25", "B verified", "damaged", "3 - incomplete")
	describes(t, filepath.Join(dir, checkpoint.Dir(1)), "in 1 part step 1", "w [2 3] 6 1")
	refuses(t, filepath.Join(dir, checkpoint.Dir(2)), "damaged")

	var weights strings.Builder
	must.Do(t, safetensors.Write(&weights, []safetensors.Tensor{safetensors.Float32("w", []int{3}, []float32{-1, 4, float32(math.NaN())})}, nil))
	write(record.WeightsFile, weights.String())
	summary := record.Summary{Steps: 3, Hosts: 1, Instances: 2, Replicas: 4, WeightsSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(weights.String())))}
	summary.TestAccuracy = new(0.5)
	must.Do(t, folder.Replace(record.SummaryFile, summary.Write))
	describes(t, dir, "state finished", "4 replicas in 2 instances on 1 host", "test accuracy 0.5", "(verified)")
	describes(t, filepath.Join(dir, record.WeightsFile), "w F32 [3] -1 1.5 4 1")

	write(record.WeightsFile, "other")
	describes(t, dir, "has changed to")
	refuses(t, filepath.Join(dir, record.MetricsFile), "executable")
	refuses(t, filepath.Join(dir, record.WeightsFile), "not a safetensors file")
}

func TestLongMetadataIsMarkedAsCut(t *testing.T) {
	fits := strings.Repeat("é", 200)
	var file bytes.Buffer
	must.Do(t, safetensors.Write(&file, nil, map[string]string{"fits": fits, "long": fits + "x"}))
	path := filepath.Join(t.TempDir(), "notes.safetensors")
	must.Do(t, os.WriteFile(path, file.Bytes(), 0o600))
	describes(t, path, `fits "`+fits+`" long "`+fits+`"... (201 characters in all)`)
}

func TestControlCharactersInANameStayText(t *testing.T) {
	var file bytes.Buffer
	must.Do(t, safetensors.Write(&file, nil, map[string]string{"a\t\x1b[2J": "b"}))
	path := filepath.Join(t.TempDir(), "notes.safetensors")
	must.Do(t, os.WriteFile(path, file.Bytes(), 0o600))
	describes(t, path, `"a\t\x1b[2J" "b"`)
}
