// Package store keeps executables on disk: one file format, and a cache of such files.
//
// A file is the line "polaunch executable 1", the SHA-256 of the rest as a line of hex,
// and JSON. A file whose first line or checksum is wrong is never decoded.
//
// The package knows nothing of what the JSON holds.
package store
