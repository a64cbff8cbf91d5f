package schedule

import (
	"strings"
	"testing"
)

func TestParsePolicy(t *testing.T) {
	for _, c := range []struct {
		text      string
		op        Op
		want      Levels
		notice    string
		canonical bool
	}{
		{"", AllReduce, Levels{}, "", true},
		{" h-d_r ", AllGather, Levels{HalvingDoubling, HalvingDoubling}, "", false},
		{"level0:pairwise;level1:pairwise", AllToAll, Levels{Pairwise, Pairwise}, "", true},
		{"LEVEL1 : nhr ; level0:NA", Reduce, Levels{Auto, NHR}, "", false},
		{"level0:null;level1:AHC", AllReduce, Levels{}, "", true},
		{"level1:pipeline", AllReduce, Levels{}, "", true},
		{"allgather=level0:NB/alltoall=level1:pairwise", AllGather, Levels{NB, Auto}, "", true},
		{"allgather=level0:NB", AllReduce, Levels{}, "", true},
		{"reduce=ring", Reduce, Levels{Ring, Ring}, "", false},
		{"ring", AllToAll, Levels{}, "ring", false},
		{"ring", Barrier, Levels{}, "", false},
		{"NHR_V1", AllReduce, Levels{}, "NHR_V1", true},
		{"level1:AHC_BROKE;level2:ring;level3:NA", Scatter, Levels{}, "AHC_BROKE, level2:ring", true},
	} {
		p, err := ParsePolicy(c.text)
		if err != nil || p.Levels[c.op] != c.want || p.Notices[c.op] != c.notice || p.Canonical() != c.canonical {
			t.Errorf("%q: %v has %v and the notice %q; canonical %v, error %v", c.text, c.op, p.Levels[c.op], p.Notices[c.op], p.Canonical(), err)
		}
	}
}

func TestBadPoliciesShowTheValidWords(t *testing.T) {
	for text, want := range map[string]string{
		"rign":                    "did you mean ring?",
		"level0:":                 "an empty algorithm (valid: auto, pairwise",
		"level0:ring;":            "an empty level (valid: level0",
		"level4:ring":             `unknown level "level4"`,
		"level0:ring;level0:NB":   "level0 is given twice",
		"ring;NB":                 `unknown level "ring"`,
		"reduce=ring/":            "an empty operation (valid: allreduce",
		"reduce=":                 "an empty algorithm",
		"reduce=ring/Reduce=NB":   "reduce is given twice",
		"barrier=ring":            `unknown operation "barrier"`,
		"level0:ring,level1:ring": "unknown algorithm",
	} {
		if _, err := ParsePolicy(text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "(valid: ") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	f.Add("allreduce=level0:ring;level1:H-D_R/gather=level3:NB")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePolicy(text)
		if spaced, _ := ParsePolicy(" " + strings.ReplaceAll(text, ":", " :\t")); spaced != p || err != nil && p != (Policy{}) {
			t.Errorf("%q gives %v, and with spaces %v", text, p, spaced)
		}
		for op, levels := range p.Levels {
			if a := max(levels[0], levels[1]); a >= NumAlgorithms || Op(op).pairs() && !a.Canonical() {
				t.Errorf("%q gives %v the algorithm %d", text, Op(op), a)
			}
		}
	})
}
