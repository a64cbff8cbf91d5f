// Package safetensors reads and writes the safetensors format: an 8-byte
// little-endian length, a JSON header of that length, then the tensors' bytes
// back to back.
//
// Both directions stream, because an embedding table may exceed memory. A
// [Writer] takes the list of tensors first and their bytes afterwards, in
// pieces of any size. [ReadHeader] leaves a stream at the first tensor's first
// byte, and a [File] reads tensors, or parts of them, in any order. [Write] and
// [File.Read] are the short ways for tensors that fit in memory.
//
// The bytes written depend on the arguments alone, so a file's hash can stand
// for its contents. A header is checked against the size of its file before
// anything that it describes is allocated.
//
// Elements are viewed in place, which assumes a little-endian machine. The
// package imports nothing of polaunch but internal/cast.
package safetensors
