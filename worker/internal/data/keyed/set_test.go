package keyed

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func TestOnlyASchemaOfOurFormatIsRead(t *testing.T) {
	train, _ := Generate(1, 4, 0, []Generated{{Name: "user", KeysPerSample: 1, KeyRange: 9}})
	ours, newer := train.Schema(), train.Schema()
	newer.Format++
	if err := json.Unmarshal(must.Get(json.Marshal(ours)), new(Schema)); err != nil {
		t.Fatal(err)
	}
	for _, other := range []any{newer, ours.Dense} {
		text := must.Get(json.Marshal(other))
		if err := json.Unmarshal(text, new(Schema)); err == nil || !strings.Contains(err.Error(), "schema of format 1") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
