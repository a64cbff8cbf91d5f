package yamltree

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
)

type sample struct {
	Steps   int           `yaml:"steps"`
	Seed    uint64        `yaml:"seed"`
	Timeout time.Duration `yaml:"timeout"`
	Rule    struct {
		LR      float64 `yaml:"lr"`
		Shuffle bool    `yaml:"shuffle"`
	} `yaml:"rule"`
	Hidden []int `yaml:"hidden"`
	Tables map[string]struct {
		Dim int `yaml:"dim"`
	} `yaml:"tables"`
}

func decode(text string) (s sample, err error) {
	s.Steps = 7
	n, err := ParseFile("f.yaml", []byte(text))
	if err == nil {
		err = n.Decode(&s, Hints{})
	}
	return s, err
}

func TestMistakesNameTheirLine(t *testing.T) {
	bomb := "a: &a [1,1,1,1,1,1,1,1,1,1]\n"
	for c := 'b'; c <= 'z'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 10) + "]\n"
	}
	for text, want := range map[string]string{
		"seed: 1\nstepz: 2":              "f.yaml:2: unknown key stepz; did you mean steps?",
		"Steps: 2":                       "f.yaml:1: unknown key Steps; did you mean steps?",
		"rule:\n  shufle: true":          "f.yaml:2: unknown key rule.shufle; did you mean rule.shuffle?",
		"rule:\nlr: 1":                   "f.yaml:2: unknown key lr; did you mean rule.lr?",
		"rule.lr: 1":                     "f.yaml:1: unknown key rule.lr; in a file, write each part",
		"tables:\n  user:\n    dims: 3":  "f.yaml:3: unknown key tables.user.dims; did you mean tables.user.dim?",
		"abcdefghijk: 1":                 "f.yaml:1: unknown key abcdefghijk; the nearest valid key is ",
		"steps: 1.5":                     `f.yaml:1: steps must be a whole number, not "1.5"`,
		"steps: 010":                     `f.yaml:1: steps must be a whole number, not "010"`,
		"seed: -1":                       `f.yaml:1: seed must be a whole number from 0, not "-1"`,
		"timeout: 30":                    `f.yaml:1: timeout must be a duration such as 30s, not "30"`,
		"rule:\n  lr: 0,1":               `f.yaml:2: rule.lr must be a number such as 0.5, not "0,1"`,
		"rule: {lr: .nan}":               `f.yaml:1: rule.lr must be a number`,
		"rule: adam":                     `f.yaml:1: rule must be a mapping`,
		"hidden: 5":                      `f.yaml:1: hidden must be a list`,
		"hidden:\n- 5\n- x":              `f.yaml:3: hidden[1] must be a whole number, not "x"`,
		"hidden:\n- 5\n-\n":              `hidden[1] is empty`,
		"steps: 1\nsteps: 2":             "f.yaml:2: steps is given twice; the first is at f.yaml:1",
		"steps:5":                        "with a space after the colon",
		"rule:\n\tlr: 1":                 "indent with spaces, not tabs",
		"steps: 1\n---\nsteps: 2":        "f.yaml:3: a second YAML document",
		"hidden: [1,\nsteps: 2\nseed: 3": "starts on line 1",
		"a: &a [*a]":                     "levels of nesting",
		bomb:                             "more than 20000 values",
	} {
		_, err := decode(text)
		if err == nil || !strings.Contains(err.Error(), want) || fault.KindOf(err) != fault.Input {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestSpellingsOfOneConfig(t *testing.T) {
	want, err := decode("steps: 1000\nrule: {lr: 0.001, shuffle: true}")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"---\r\nsteps: 1e3\r\nrule:\r\n    lr: 1e-3\r\n    shuffle: yes\r\n---\r\n",
		"# title\n\nsteps: 1_000\nhidden:\nrule: {<<: {lr: 5, shuffle: True}, lr: .001}",
		`{"steps": 1000, "rule": {"lr": 0.001, "shuffle": true}}`,
	} {
		if got, err := decode(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "# nothing\n", "steps:"} {
		if got, err := decode(text); err != nil || got.Steps != 7 {
			t.Errorf("%q: got %+v, %v; want the default kept", text, got, err)
		}
	}
}

func TestMergingADiffGivesTheOther(t *testing.T) {
	a, _ := ParseFile("a", []byte("steps: 1\nseed: 2\nrule: {lr: 1, shuffle: true}\nhidden: [1, 2]"))
	b, _ := ParseFile("b", []byte("steps: 1\nrule: {lr: 2, shuffle: true}\nhidden: [1]\ntimeout: 1s"))
	diff := a.Diff(b)
	if got, want := diff.String(), "{rule: {lr: 2}, hidden: [1], timeout: 1s, seed: null}"; got != want {
		t.Errorf("diff is %s, want %s", got, want)
	}
	a.Merge(diff)
	var got, want sample
	if a.Decode(&got, Hints{}) != nil || b.Decode(&want, Hints{}) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("merged to %+v, want %+v", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("steps: 1\nrule: &r {lr: 2}\ntables: {a: {<<: *r}}\nhidden: [1]")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := decode(text); err != nil && fault.KindOf(err) != fault.Input {
			t.Errorf("%v is not an input error", err)
		}
	})
}
