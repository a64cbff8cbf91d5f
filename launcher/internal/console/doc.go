// Package console is the user's end of the instances' standard streams: the screen,
// the log files and the input. Each node that the user starts has its own.
//
// Nothing waits for a line to end, so prompts and progress bars show at once.
// Lines still stay whole: a stream that has begun one holds the screen until it
// ends it, and the others queue. Only when they have waited too long is the line
// broken. With one instance and no tags, every byte passes unchanged.
package console
