// Package failure explains a failed attempt: what an instance's last lines say, which failure
// came first, how to word it, and whether to restart.
//
// It is pure: no clock, network or process is in reach, and each decision gives its reason.
package failure
