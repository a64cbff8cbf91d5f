package session

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/internal/synced"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

func TestTheSchemaOfInitialWeightsIsFoundInASyncedCopy(t *testing.T) {
	folder := synced.Folder{Original: filepath.Join(t.TempDir(), "absent"), Copy: t.TempDir()}
	for _, variable := range folder.Variables() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	var weights bytes.Buffer
	must.Do(t, safetensors.Write(&weights, []safetensors.Tensor{
		safetensors.Float32("layers.0.bias", []int{3}, make([]float32, 3)),
		safetensors.Float32("layers.1.bias", []int{1}, make([]float32, 1)),
	}, nil))
	must.Do(t, os.WriteFile(filepath.Join(folder.Copy, record.WeightsFile), weights.Bytes(), 0o600))
	must.Do(t, os.WriteFile(filepath.Join(folder.Copy, record.SchemaFile), []byte("{}"), 0o600))

	stored := must.Get(InitSchema(&config.Config{Model: config.Model{Init: filepath.Join(folder.Original, record.WeightsFile)}}))
	if string(stored.Text) != "{}" || !slices.Equal(stored.Hidden, []int{3}) {
		t.Errorf("got the schema %q and the widths %v, want {} and [3]", stored.Text, stored.Hidden)
	}
}
