// Package verdict holds the launcher's decisions: who is lost, which failure came
// first, whether to restart, whether instances agree, who is slow, and when the
// next snapshot is due.
//
// They are pure: no clock, network or process is in reach, and each gives its reason.
package verdict
