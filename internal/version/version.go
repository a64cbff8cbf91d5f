// Package version names the release of polaunch that is linked into a binary.
package version

// Release is what --version prints, what instances compare when they join, and
// part of the executable cache's key. It is a constant rather than build
// information, so that a user's program and the launcher agree whenever they come
// from the same source, however each was built.
const Release = "0.1.0"
