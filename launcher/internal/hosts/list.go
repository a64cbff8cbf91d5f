package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// Parse reads a host list, or the text of a hostfile. Entries are separated by
// commas, semicolons or line ends, and have the forms
//
//	host   host:N   host slots=N   user@host   [::1]:2   node[01-04]:8
//
// A # starts a comment. Spaces separate entries only in a text with no line end:
// in a file, several words on a line are more likely a title than hosts.
func Parse(text string) ([]Host, error) {
	var all set
	text = lineEnds.Replace(text)
	single := !strings.Contains(text, "\n")
	for i, line := range strings.Split(text, "\n") {
		if err := parseLine(line, &all, single); err != nil {
			if single {
				return nil, err
			}
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if len(all.hosts) == 0 {
		return nil, errors.New("it names no host")
	}
	return all.hosts, nil
}

var (
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	spacedEquals = lazyregexp.New(`\s*=\s*`)
)

func parseLine(line string, all *set, spaceSeparates bool) error {
	line, _, _ = strings.Cut(line, "#")
	for _, entry := range splitOutsideBrackets(spacedEquals().ReplaceAllString(line, "="), isComma) {
		words := splitOutsideBrackets(entry, unicode.IsSpace)
		for len(words) > 0 {
			end := 1
			for end < len(words) && strings.Contains(words[end], "=") {
				end++
			}
			if end < len(words) && !spaceSeparates {
				return fmt.Errorf("%.60q is not one host; write HOST or HOST slots=N, and begin a comment with #", strings.TrimSpace(entry))
			}
			if err := parseEntry(words[0], words[1:end], all); err != nil {
				return err
			}
			words = words[end:]
		}
	}
	return nil
}

func isComma(r rune) bool { return r == ',' || r == ';' }

func splitOutsideBrackets(line string, separates func(rune) bool) []string {
	var words []string
	start, inside := 0, false
	for i, r := range line {
		if r == '[' || r == ']' {
			inside = r == '['
		}
		if separates(r) && !inside {
			if i > start {
				words = append(words, line[start:i])
			}
			start = i + len(string(r))
		}
	}
	if start < len(line) {
		words = append(words, line[start:])
	}
	return words
}

// parseEntry adds the hosts of one word, to which the key=value words after it apply.
func parseEntry(word string, options []string, all *set) error {
	var h Host
	if at := strings.LastIndex(word, "@"); at >= 0 {
		if h.User, word = word[:at], word[at+1:]; !validUser().MatchString(h.User) {
			return fmt.Errorf("%.60q is not a user name", h.User)
		}
	}
	pattern, slots, err := cutSlots(word)
	if err != nil {
		return err
	}
	if h.Slots, err = applyOptions(slots, options); err != nil {
		return err
	}
	names, err := expand(pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		if h.Name, err = checkName(name); err != nil {
			return err
		}
		if err := all.add(h); err != nil {
			return err
		}
	}
	return nil
}

// cutSlots splits host:N, and takes the brackets off an IPv6 address.
func cutSlots(word string) (pattern string, slots int, err error) {
	if isAddress(word) {
		return word, 0, nil
	}
	if colon := strings.LastIndex(word, ":"); colon > strings.LastIndex(word, "]") {
		if slots, err = parseSlots(word[colon+1:]); err != nil {
			return "", 0, err
		}
		word = word[:colon]
	}
	if len(word) > 2 && word[0] == '[' && word[len(word)-1] == ']' && isAddress(word[1:len(word)-1]) {
		word = word[1 : len(word)-1]
	}
	return word, slots, nil
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func applyOptions(slots int, options []string) (_ int, err error) {
	most := 0
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		switch strings.ToLower(key) {
		case "slots":
			if slots != 0 {
				return 0, errors.New("one entry gives its slots twice")
			}
			slots, err = parseSlots(value)
		case "max_slots", "max-slots":
			most, err = parseSlots(value)
		default:
			err = fmt.Errorf("unknown setting %.40q; a host takes slots=N", key)
		}
		if err != nil {
			return 0, err
		}
	}
	if most != 0 && slots > most {
		return 0, fmt.Errorf("slots=%d is more than max_slots=%d", slots, most)
	}
	return cmp.Or(slots, most), nil
}
