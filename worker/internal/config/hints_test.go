package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func TestOtherTrainersNamesLeadToOurs(t *testing.T) {
	for set, want := range map[string]string{"batch_size=4": "global_batch?", "optimizer.learning_rate=1": "optimizer.lr?", "seed=1": "random_seed?"} {
		if _, err := Load(Source{Sets: []string{set}}, Training); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", set, err, want)
		}
	}
}

func TestIPUsFollowThePipeline(t *testing.T) {
	for text, want := range map[string]int{
		"":                      1,
		"ipus_per_replica: 2":   2,
		"pipeline: {stages: 4}": 4,
		"{pipeline: {stages: 3}, auto_round_ipus: true}":   4,
		"pipeline: {stages: 3, device_mapping: [0, 1, 0]}": 2,
	} {
		c, err := Load(Source{Text: []byte(text), Sets: []string{"gradient_accumulation=8"}}, Training)
		must.Do(t, err)
		if c.IPUs() != want {
			t.Errorf("%s: %d IPUs, want %d", text, c.IPUs(), want)
		}
	}
}

func TestIdleEmbeddingKeysAreNamed(t *testing.T) {
	c, err := Load(Source{Text: []byte(`
model: {type: recommender, tables: {user: {dim: 2}}}
data: {train: t.csv}
embedding: {cache_mode: ddr, device_rows: 5, disk_dir: /d}`)}, Training)
	must.Do(t, err)
	if got := fmt.Sprint(c.TableNotices(c.Tables())); got != "[embedding.disk_dir has no effect without cache_mode ssd]" {
		t.Errorf("got %s", got)
	}
}
