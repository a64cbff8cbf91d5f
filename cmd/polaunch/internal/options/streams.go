package options

import (
	"fmt"
	"slices"
	"strings"
)

// streams is torchrun's choice of output streams by local rank. A mask has bit 1
// for stdout and bit 2 for stderr, which are also their descriptors.
type streams struct {
	all    int
	byRank map[int]int
}

func parseStreams(value string) (s streams, err error) {
	if !strings.Contains(value, ":") {
		s.all, err = between(value, 0, 3)
		return s, err
	}
	s.byRank = map[int]int{}
	for pair := range strings.SplitSeq(value, ",") {
		number, mask, _ := strings.Cut(pair, ":")
		rank, err := index(number)
		if err == nil {
			s.byRank[rank], err = between(mask, 0, 3)
		}
		if err != nil {
			return s, fmt.Errorf("%q is not RANK:STREAMS, with streams from 0 to 3", pair)
		}
	}
	return s, nil
}

func (s streams) any() bool { return s.all != 0 || len(s.byRank) > 0 }

func (s streams) has(local, stream int) bool { return (s.all|s.byRank[local])&stream != 0 }

// shows reports whether one stream of an instance reaches the screen.
func (l *Launch) shows(instance, local, stream int) bool {
	return (l.onlyInstances == nil || slices.Contains(l.onlyInstances, instance)) &&
		(l.onlyLocal == nil || slices.Contains(l.onlyLocal, local)) &&
		(!l.redirects.has(local, stream) || l.tee.has(local, stream))
}
