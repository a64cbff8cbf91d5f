package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/ops"
)

// maxRoutineOps is the most ops that one shared routine holds.
const maxRoutineOps = 64

// outline cuts the ops into calls of routines. Without outlining each op is a routine of its own.
// With it, sequences that do the same to operands of the same types share one, the longest first.
func outline(p *ir.Program, cfg Config) {
	// lengths[i] is the length of the call that starts at op i, and originals[i] the start of the first that shares its routine.
	lengths, originals := slices.Repeat([]int{1}, len(p.Ops)), make([]int, len(p.Ops))
	for i := range originals {
		originals[i] = i
	}
	if cfg.Outlining {
		words, taken := signatures(p), make([]bool, len(p.Ops))
		for n := maxRoutineOps; n > 0; n-- {
			for _, starts := range repeats(p, words, taken, n) {
				starts = disjoint(starts, taken, n)
				if len(starts) < 2 || worth(p.Ops[starts[0]:][:n]) < cfg.OutlineThreshold {
					continue
				}
				for _, start := range starts {
					lengths[start], originals[start] = n, starts[0]
					copy(taken[start:], slices.Repeat([]bool{true}, n))
				}
			}
		}
	}
	routines := map[int]int{}
	for i := 0; i < len(p.Ops); i += lengths[i] {
		if originals[i] == i {
			routines[i] = len(p.Routines)
			var code []ir.Code
			for _, op := range p.Ops[i:][:lengths[i]] {
				code = append(code, op.Code)
			}
			p.Routines = append(p.Routines, code)
		}
		p.Calls = append(p.Calls, routines[originals[i]])
	}
}

// signatures spells the ops with four bytes each, equal where they can run the same code.
func signatures(p *ir.Program) string {
	numbers := map[string]int{}
	var words strings.Builder
	for _, op := range p.Ops {
		key := fmt.Sprint(op.Code)
		for _, v := range slices.Concat(op.In, op.Out) {
			key += p.Values[v].String()
		}
		n, ok := numbers[key]
		if !ok {
			n = len(numbers)
			numbers[key] = n
		}
		words.Write([]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)})
	}
	return words.String()
}

// repeats groups the starts of the free sequences of n ops by their spelling, in order of appearance.
// A sequence stays within a layer: one that straddles two matches less often, and spoils both.
func repeats(p *ir.Program, words string, taken []bool, n int) [][]int {
	var groups [][]int
	index := map[string]int{}
	for _, phase := range p.Phases {
		for start := phase.Start; start+n <= phase.End; start++ {
			if taken[start] || p.Ops[start].Layer != p.Ops[start+n-1].Layer {
				continue
			}
			word := words[4*start : 4*(start+n)]
			if _, ok := index[word]; !ok {
				index[word], groups = len(groups), append(groups, nil)
			}
			groups[index[word]] = append(groups[index[word]], start)
		}
	}
	return groups
}

// disjoint keeps the starts whose n ops overlap neither each other nor an earlier call.
func disjoint(starts []int, taken []bool, n int) []int {
	free, end := starts[:0], 0
	for _, start := range starts {
		if start >= end && !slices.Contains(taken[start:start+n], true) {
			free, end = append(free, start), start+n
		}
	}
	return free
}

func worth(sequence []ir.Op) float64 {
	tenths := 0
	for _, op := range sequence {
		tenths++
		if ops.Is(op.Kind, ops.Heavy) {
			tenths += 99
		}
	}
	return float64(tenths) / 10
}

// Bytes of code that each tile holds.
const (
	heavyOpCode = 512
	lightOpCode = 64
	callCode    = 8
)

// codeBytes gives the size of each IPU's code: every call, and every routine that it calls, once.
func codeBytes(p *ir.Program, cfg Config) []int64 {
	sizes := make([]int64, cfg.IPUs)
	loaded := map[[2]int]bool{}
	next := 0
	for _, routine := range p.Calls {
		ipu := cfg.Stages[p.Ops[next].Stage].IPU
		next += len(p.Routines[routine])
		perTile := callCode
		for _, code := range p.Routines[routine] {
			switch {
			case loaded[[2]int{ipu, routine}] || ops.Is(code.Kind, ops.View):
			case ops.Is(code.Kind, ops.Heavy):
				perTile += heavyOpCode
			default:
				perTile += lightOpCode
			}
		}
		loaded[[2]int{ipu, routine}] = true
		sizes[ipu] += int64(perTile * cfg.Target.Tiles)
	}
	return sizes
}
