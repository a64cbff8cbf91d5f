// Package yamltree holds a YAML document as a tree in which every value
// remembers where the user wrote it.
//
// A config is the overlay of several sources: a file, one of its sections, and
// values from the command line. Each is parsed to a [Node], the nodes are
// merged, and the result is decoded once. Whatever is wrong with a value, at
// any later stage, can then be reported with its file and line or its flag.
//
// The package knows nothing of training. Its errors are of kind fault.Input.
package yamltree
