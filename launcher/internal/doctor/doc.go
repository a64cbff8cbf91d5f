// Package doctor examines a job's hosts before anyone trains on them.
//
// The launcher starts an agent on every host that it can reach, and calls [Run],
// which puts a [Question] to each. What counts as a problem, and what to do about
// it, is decided by pure functions of the answers. A job's start borrows one of
// the checks, [Host.Reach].
package doctor
