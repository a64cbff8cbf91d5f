package cell

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Time reads a date, a time of day, or both. A time of day alone falls on 1 January 1970, and
// one with no zone is in UTC. dayFirst says how to read a date such as 01/02/2024.
func Time(text string, dayFirst bool) (at time.Time, ok bool) {
	if len(text) < len("0:00") || len(text) > 48 {
		return at, false
	}
	date, clock := text, ""
	if colon := strings.IndexByte(text, ':'); colon >= 0 {
		start := strings.LastIndexAny(text[:colon], " T") + 1
		date, clock = strings.TrimRight(text[:start], " T,"), text[start:]
	}
	year, month, day := 1970, 1, 1
	if date != "" {
		if year, month, day, ok = readDate(date, dayFirst); !ok {
			return at, false
		}
	}
	if clock != "" {
		if at, ok = readClock(clock); !ok {
			return at, false
		}
	}
	_, offset := at.Zone()
	zone := time.UTC
	if offset != 0 {
		zone = time.FixedZone("", offset)
	}
	at = time.Date(year, time.Month(month), day, at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), zone)
	return at, at.Day() == day && int(at.Month()) == month // Date takes 30 February for a day in March.
}

func readClock(text string) (time.Time, bool) {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.ReplaceAll(text, " ", "")), "UTC"), "GMT")
	for _, layout := range []string{"15:04:05", "15:04", "15:04:05Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04Z07:00", "3:04:05PM", "3:04PM"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

func readDate(text string, dayFirst bool) (year, month, day int, ok bool) {
	fields := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("-/., ", r) })
	if len(fields) == 4 && nameIndex(fields[0], "monday tuesday wednesday thursday friday saturday sunday") > 0 {
		fields = fields[1:]
	}
	if len(fields) == 2 && len(fields[0]) == 4 && len(fields[1]) == 2 && text[4] == '-' { // a month, such as 2024-03
		fields = append(fields, "1")
	}
	if len(fields) != 3 {
		return 0, 0, 0, false
	}
	var n [3]int
	named := -1 // the field that is a month's name
	for i, field := range fields {
		if value, isNumber := digits(field); isNumber && len(field) <= 4 {
			n[i] = int(value)
		} else if n[i] = nameIndex(field, "january february march april may june july august september october november december"); n[i] == 0 || named >= 0 {
			return 0, 0, 0, false
		} else {
			named = i
		}
	}
	switch {
	case named == 2:
		return 0, 0, 0, false
	case len(fields[0]) == 4 && named != 0:
		return n[0], n[1], n[2], true
	case len(fields[2]) == 2 && (named >= 0 || strings.Contains(text, "/") || len(text) == len("01.02.24")): // and not a version, 1.2.10
		twoDigits, _ := time.Parse("06", fields[2])
		n[2] = twoDigits.Year()
	case len(strconv.Itoa(n[2])) != 4:
		return 0, 0, 0, false
	}
	if named == 1 || named < 0 && (dayFirst || strings.Contains(text, ".")) {
		return n[2], n[1], n[0], true
	}
	return n[2], n[0], n[1], true
}

// nameIndex returns which of the names, from 1, a word of three letters or more begins, or 0.
func nameIndex(word, names string) int {
	if len(word) < 3 {
		return 0
	}
	word = strings.ToLower(word)
	return 1 + slices.IndexFunc(strings.Fields(names), func(name string) bool { return strings.HasPrefix(name, word) })
}
