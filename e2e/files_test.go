package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// summary is a run's summary.json, as a user's script would read it.
type summary struct {
	Format              int
	Steps               int
	Hosts               int
	Instances           int
	Replicas            int
	GlobalBatch         int     `json:"global_batch"`
	FinalLoss           float64 `json:"final_loss"`
	TestLoss            float64 `json:"test_loss"`
	TestAccuracy        float64 `json:"test_accuracy"`
	TestAUC             float64 `json:"test_auc"`
	WeightsSHA256       string  `json:"weights_sha256"`
	Restarts            int
	OptimizerStateBytes int64            `json:"optimizer_state_bytes_per_replica"`
	BytesSent           map[string]int64 `json:"bytes_sent"`
}

func readSummary(t testing.TB, runDir string) (s summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(readFile(t, filepath.Join(runDir, "summary.json"))), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// writeFile writes an executable file in a new folder and returns its path.
func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}
