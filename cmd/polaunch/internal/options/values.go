package options

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/shell"

	"github.com/polaunch/polaunch/collective"
)

// setter reads a flag's value into a launch.
type setter func(l *Launch, value string) error

// into makes a setter from a parser and the field that takes its result.
func into[T any](parse func(string) (T, error), field func(*Launch) *T) setter {
	return func(l *Launch, value string) (err error) {
		*field(l), err = parse(value)
		return err
	}
}

func text(value string) (string, error) {
	if value == "" {
		return "", errors.New("the value is empty")
	}
	return value, nil
}

// ParseSwitch reads the words for on and off that poprun takes.
func ParseSwitch(value string) (bool, error) {
	switch strings.ToLower(value) {
	case "1", "yes", "true", "on":
		return true, nil
	case "0", "no", "false", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no", value)
}

func between(value string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	switch {
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%q is not a whole number", value)
	case n < least:
		return 0, fmt.Errorf("%s is less than %d", value, least)
	case n > most:
		return 0, fmt.Errorf("%s is more than %d", value, most)
	}
	return n, nil
}

func count(value string) (int, error) { return between(value, 1, math.MaxInt32) }
func index(value string) (int, error) { return between(value, 0, math.MaxInt32) }
func port(value string) (int, error)  { return between(value, 0, math.MaxUint16) }

// appendIndexes reads a list such as 0,3.
func appendIndexes(list *[]int, value string) error {
	for word := range strings.SplitSeq(value, ",") {
		n, err := index(word)
		if err != nil {
			return err
		}
		*list = append(*list, n)
	}
	return nil
}

// duration takes a bare number as seconds.
func duration(value string) (time.Duration, error) {
	unit := ""
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		unit = "s"
	}
	d, err := time.ParseDuration(value + unit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 30s or 5m", value)
	}
	return d, nil
}

// grace keeps a zero from meaning the default.
func grace(value string) (time.Duration, error) {
	d, err := duration(value)
	return max(d, time.Nanosecond), err
}

func timeout(value string) (time.Duration, error) {
	d, err := duration(value)
	if err == nil && d == 0 {
		err = errors.New("a timeout must be longer than 0")
	}
	return d, err
}

// optional keeps apart a zero that was given and a flag that was not.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(value string) (*T, error) {
		parsed, err := parse(value)
		return &parsed, err
	}
}

func appendHosts(list *string, value string) error {
	if strings.TrimSpace(value) == "" {
		return errors.New("the list is empty")
	}
	if *list != "" {
		*list += ","
	}
	*list += value
	return nil
}

func algorithm(value string) (string, error) {
	return value, collective.CheckAlgorithm(value)
}

// commandWords splits a command as a shell would, without running one.
func commandWords(value string) ([]string, error) {
	words, err := shell.Fields(value, os.Getenv)
	if err != nil || len(words) == 0 {
		return nil, fmt.Errorf("%q is not a command with plain or quoted arguments", value)
	}
	return words, nil
}
