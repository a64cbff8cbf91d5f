package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/suggest"
)

// A Policy is a parsed algorithm string. The zero value is all automatic.
type Policy struct {
	Levels [NumOps]Levels
	// Notices say, for each operation, which names did not apply to it.
	Notices [NumOps]string
}

var (
	levelNames = []string{"level0", "level1", "level2", "level3"}
	// AHC and pipeline are HCCL's names for what every schedule here does:
	// hosts of any sizes, and chunks that overlap.
	automaticNames = []string{"NA", "null", "AHC", "pipeline"}
	absentNames    = []string{"NHR_V1", "AHC_BROKE"}
	validNames     = slices.Concat(algorithmNames[:], automaticNames, absentNames)
)

// ParsePolicy reads an algorithm string in HCCL's syntax:
//
//	config = "" | name | levels | op "=" levels { "/" op "=" levels }
//	levels = level ":" name { ";" level ":" name }
func ParsePolicy(text string) (Policy, error) {
	var p Policy
	if err := p.parse(strings.Join(strings.Fields(text), "")); err != nil {
		return Policy{}, fmt.Errorf("algorithm %q: %w", text, err)
	}
	return p, nil
}

// Canonical reports whether every reduction keeps the canonical sum.
func (p Policy) Canonical() bool {
	for op, levels := range p.Levels {
		if Op(op).Reduces() && (!levels[0].Canonical() || !levels[1].Canonical()) {
			return false
		}
	}
	return true
}

func (p *Policy) parse(text string) error {
	if text == "" {
		return nil
	}
	if !strings.Contains(text, "=") {
		names, err := parseLevels(text)
		for op := range Barrier {
			p.apply(op, names)
		}
		return err
	}
	var seen [NumOps]bool
	for part := range strings.SplitSeq(text, "/") {
		word, levels, _ := strings.Cut(part, "=")
		op, err := find("operation", word, opNames[:Barrier])
		if err != nil {
			return err
		}
		if seen[op] {
			return givenTwice("operation", opNames[op], opNames[:Barrier])
		}
		seen[op] = true
		names, err := parseLevels(levels)
		if err != nil {
			return err
		}
		p.apply(Op(op), names)
	}
	return nil
}

// parseLevels returns each level's index in validNames. A bare name stands for
// levels 0 and 1.
func parseLevels(text string) (names [4]int, err error) {
	if !strings.ContainsAny(text, ":;") {
		names[0], err = find("algorithm", text, validNames)
		names[1] = names[0]
		return names, err
	}
	var seen [4]bool
	for item := range strings.SplitSeq(text, ";") {
		word, name, _ := strings.Cut(item, ":")
		level, err := find("level", word, levelNames)
		if err != nil {
			return names, err
		}
		if seen[level] {
			return names, givenTwice("level", levelNames[level], levelNames)
		}
		seen[level] = true
		if names[level], err = find("algorithm", name, validNames); err != nil {
			return names, err
		}
	}
	return names, nil
}

func (p *Policy) apply(op Op, names [4]int) {
	var unused []string
	for level, index := range names {
		name, algorithm := validNames[index], Algorithm(index)
		switch {
		case algorithm == Auto || slices.Contains(automaticNames, name):
		case level >= len(Levels{}):
			unused = append(unused, levelNames[level]+":"+name)
		case algorithm >= NumAlgorithms || op.pairs() && !algorithm.Canonical():
			unused = append(unused, name)
		default:
			p.Levels[op][level] = algorithm
		}
	}
	if len(unused) > 0 {
		p.Notices[op] = strings.Join(slices.Compact(unused), ", ")
	}
}

func find(what, word string, valid []string) (int, error) {
	if i := slices.IndexFunc(valid, func(v string) bool { return strings.EqualFold(v, word) }); i >= 0 {
		return i, nil
	}
	if word == "" {
		return 0, errors.New("an empty " + what + choices(valid))
	}
	return 0, fmt.Errorf("unknown %s %q%s%s", what, word, choices(valid), suggest.Hint(word, valid))
}

func givenTwice(what, word string, valid []string) error {
	return fmt.Errorf("the %s %s is given twice%s", what, word, choices(valid))
}

func choices(valid []string) string { return " (valid: " + strings.Join(valid, ", ") + ")" }
