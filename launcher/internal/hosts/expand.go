package hosts

import (
	"fmt"
	"strconv"
	"strings"
)

// maxGroups bounds, with MaxHosts, the work of expanding one entry.
const maxGroups = 8

// maxName is the longest name that DNS allows.
const maxName = 253

// expand lists the names that a pattern such as rack[0-3]_blade[00-11,15] stands
// for, with the last bracket group counting fastest.
func expand(pattern string) ([]string, error) {
	if strings.Count(pattern, "[") > maxGroups {
		return nil, fmt.Errorf("%.60q has more than %d bracket groups", pattern, maxGroups)
	}
	names, rest := []string{""}, pattern
	for rest != "" {
		literal, after, found := strings.Cut(rest, "[")
		endings := []string{""}
		rest = ""
		if found {
			group, tail, closed := strings.Cut(after, "]")
			if !closed {
				return nil, fmt.Errorf("%.60q has a [ without its ]", pattern)
			}
			var err error
			if endings, err = expandGroup(group, MaxHosts/len(names)); err != nil {
				return nil, fmt.Errorf("%.60q: %w", pattern, err)
			}
			rest = tail
		}
		if len(names[0])+len(literal)+len(endings[0]) > maxName {
			return nil, fmt.Errorf("%.60q is longer than a host name can be", pattern)
		}
		names = product(names, literal, endings)
	}
	return names, nil
}

func product(starts []string, middle string, endings []string) []string {
	names := make([]string, 0, len(starts)*len(endings))
	for _, start := range starts {
		for _, ending := range endings {
			names = append(names, start+middle+ending)
		}
	}
	return names
}

// expandGroup lists at most limit numbers of a group such as 15,18,32-33. Each is
// padded with zeros to the width of its range's first number.
func expandGroup(group string, limit int) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(group, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 32)
		last, errLast := strconv.ParseUint(to, 10, 32)
		if errFirst != nil || errLast != nil || last < first || len(from) > 16 {
			return nil, fmt.Errorf("%.30q is not a number or a rising range such as 01-04", part)
		}
		if last-first >= uint64(limit-len(numbers)) {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}
