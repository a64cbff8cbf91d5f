// Package lazyregexp compiles a pattern when it is first used. Every process of a job may be the
// polaunch binary, and a package's variable would cost each of them time at its start.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that gives the compiled pattern. That panics if the pattern is wrong.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
