package keyed

import (
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

// latestTime lies in the year 5138 as seconds, but in 1973 as milliseconds.
const latestTime = 1e11

// appendKeys appends the keys between the bars of a cell.
func appendKeys(keys []int64, r *csvfile.Reader, column int) ([]int64, error) {
	cell, err := r.Text(column)
	if err != nil {
		return nil, err
	}
	for word := range strings.SplitSeq(cell, "|") {
		key, ok := parseKey(strings.TrimSpace(word))
		if !ok {
			return nil, r.Errorf(column, "the key %.40q was rounded by a spreadsheet; save the column as text or as whole numbers", word)
		}
		if key != embedding.NoKey {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// parseKey gives a whole number its own value, and other text its hash. Trained
// tables are stored by key, so neither may ever change.
func parseKey(word string) (key int64, ok bool) {
	if word == "" {
		return embedding.NoKey, true
	}
	// pandas writes 12 as 12.0 in a column that has gaps.
	if whole, fraction, _ := strings.Cut(word, "."); strings.Trim(fraction, "0") == "" {
		if key, err := strconv.ParseInt(whole, 10, 64); err == nil {
			return key, true
		}
	}
	// Without the plus sign, 12e45 is as likely a hexadecimal id.
	if strings.Contains(word, "E+") || strings.Contains(word, "e+") {
		if _, err := strconv.ParseFloat(strings.Replace(word, ",", ".", 1), 64); err == nil {
			return 0, false
		}
	}
	hash := fnv.New64a()
	hash.Write([]byte(word))
	return int64(hash.Sum64() & math.MaxInt64), true
}

// parseTime reads seconds, or an ISO 8601 date, which is in UTC unless it says otherwise.
func parseTime(r *csvfile.Reader, column int) (int64, error) {
	cell, err := r.Text(column)
	if err != nil {
		return 0, err
	}
	if len(cell) >= len(time.DateOnly) && cell[4] == '-' {
		for _, layout := range []string{
			time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04", time.DateOnly,
		} {
			if at, err := time.Parse(layout, strings.Replace(cell, " ", "T", 1)); err == nil {
				return at.Unix(), nil
			}
		}
	}
	seconds, err := r.Number(column)
	switch {
	case err != nil || math.IsNaN(seconds):
		return 0, r.Errorf(column, "%.40q is not a time; give seconds, or a date like 2024-03-01 14:30:00", cell)
	case math.Abs(seconds) > latestTime:
		return 0, r.Errorf(column, "%s is too large for seconds; divide milliseconds by 1000", cell)
	}
	return int64(math.Floor(seconds)), nil
}
