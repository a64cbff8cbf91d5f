package kernel

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestSetNames(t *testing.T) {
	text, err := json.Marshal([]Set{Go, AVX2, AVX512})
	if err != nil || string(text) != `["go","avx2","avx512"]` {
		t.Errorf("got %s, %v", text, err)
	}
	var sets []Set
	if err := json.Unmarshal([]byte(`["Go","avx2","AVX512"]`), &sets); err != nil || !slices.Equal(sets, []Set{Go, AVX2, AVX512}) {
		t.Errorf("got %v, %v", sets, err)
	}
	if _, err := Parse("neon"); err == nil || !strings.Contains(err.Error(), "avx512, avx2 or go") {
		t.Errorf("got %v", err)
	}
}

func TestAvailableRunsFromGoToBest(t *testing.T) {
	if sets := Available(); sets[0] != Go || sets[len(sets)-1] != Best() {
		t.Errorf("available %v, best %v", sets, Best())
	}
}

func TestChooseTakesOnlyWhatThisCPURuns(t *testing.T) {
	if s, err := Choose(""); s != Best() || err != nil {
		t.Errorf("the default is %v, %v", s, err)
	}
	for s := Go; s <= AVX512+1; s++ {
		if _, err := Choose(s.String()); (err == nil) != (s <= Best()) {
			t.Errorf("%v, where the best is %v: %v", s, Best(), err)
		}
	}
}
