package failure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/internal/plural"
)

// particular matches what differs between goroutines that are at the same place: their
// numbers, how long they have waited, their arguments, and offsets in code.
var particular = lazyregexp.New(`(?m)( in goroutine \d+| \+0x[0-9a-f]+|\([{0_.][^()]*\))$|, \d+ minutes|(^goroutine) \d+`)

// noStacks is for an instance that has not answered, whose silence does not tell why.
const noStacks = `no answer: if it is still starting, ask again in a moment.
A built-in command or a Go program answers from when it joins the job until it ends.
Python answers once it has imported PyTorch, if the polaunch package is installed. No other program does.`

// Stacks shows where instances are, and equal stacks once. Those that wait in a collective come first
// and the rarest last, since one instance that is elsewhere is what the others wait for.
func Stacks(instances []Late) string {
	var texts []string
	sharing := map[string][]Late{}
	for _, in := range instances {
		text := canonicalStacks(in)
		if sharing[text] == nil {
			texts = append(texts, text)
		}
		sharing[text] = append(sharing[text], in)
	}
	place := func(text string) int {
		if slices.ContainsFunc(sharing[text], isWaiting) {
			return -len(instances) - len(sharing[text])
		}
		return -len(sharing[text])
	}
	slices.SortStableFunc(texts, func(a, b string) int { return place(a) - place(b) })
	for i, text := range texts {
		var indexes []int
		for _, in := range sharing[text] {
			indexes = append(indexes, in.Index)
		}
		first, title := sharing[text][0], plural.Numbered("instance", indexes)
		if !slices.ContainsFunc(sharing[text], func(in Late) bool { return in.Host != first.Host }) {
			title += " on " + first.Host
		}
		if len(first.Ranks) > 0 {
			title += fmt.Sprintf(" (rank %d %s)", first.Ranks[0].Rank, lastDid(first.Ranks[0]))
		}
		texts[i] = title + ":\n" + strings.TrimSpace(text) + "\n"
	}
	return strings.Join(texts, "\n")
}

func isWaiting(in Late) bool { return len(in.Ranks) > 0 && in.Ranks[0].Active }

func canonicalStacks(in Late) string {
	switch {
	case in.Suspended:
		return "stopped by a signal"
	case in.Stacks == "":
		return noStacks
	case in.Line != "":
		return in.Stacks
	}
	goroutines := strings.Split(particular().ReplaceAllString(withoutBackground(in.Stacks), "$2"), "\n\n")
	slices.Sort(goroutines)
	return strings.Join(slices.Compact(goroutines), "\n\n")
}
