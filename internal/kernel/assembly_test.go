package kernel

import (
	_ "embed"
	"regexp"
	"strings"
	"testing"
)

//go:embed avx2_amd64.s
var avx2Assembly string

// The generator takes AVX-512's further registers when a formula needs over 16.
// A CPU that has them would pass every other test.
func TestTheAVX2KernelsNeedNoAVX512(t *testing.T) {
	wider := regexp.MustCompile(`Requires:.*AVX512|\b([XY](1[6-9]|[23]\d)|[ZK]\d+)\b`)
	for i, line := range strings.Split(avx2Assembly, "\n") {
		if wider.MatchString(line) {
			t.Fatalf("avx2_amd64.s:%d: %s", i+1, strings.TrimSpace(line))
		}
	}
}
