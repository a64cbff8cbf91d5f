package control

import "github.com/polaunch/polaunch/launcher/internal/plan"

// These messages pass over [LinkOutput], between an agent and the console that shows its host.

// OpenStreams is an agent's call before it starts an attempt's instances. The reply is [Streams].
type OpenStreams struct {
	Attempt   int
	Instances []plan.Instance
}

// Streams says how to connect the instances of [OpenStreams].
type Streams struct {
	// Terminal says whether the user's standard output and error are terminals.
	Terminal  [2]bool
	Window    Resize
	Instances []InstanceStreams
}

// InstanceStreams is one instance's part of [Streams].
type InstanceStreams struct {
	// Merged says that both streams end in one place. They then share a pipe, which keeps their order.
	Merged bool
	// TagWidth is how many columns of the terminal the tag takes.
	TagWidth int
	// Stdin says that the instance gets the user's input.
	Stdin bool
}

// Resize gives the size of the user's terminal.
type Resize struct {
	Columns, Rows int
}

// Output is a call with what instances have written.
type Output struct {
	Chunks []Chunk
}

// Chunk is a piece of one stream. It has no data if the stream has ended.
type Chunk struct {
	Attempt, Instance int
	Stream            int // 1 or 2
	Data              []byte
}

// PeekInput is a call for the next bytes of the user's input, which stay there until
// [ConsumeInput]. The reply is a PeekInput with the data, or with none at the end.
type PeekInput struct {
	Data []byte
}

// ConsumeInput is a call that says how many of those bytes the instance has read.
type ConsumeInput struct {
	Bytes int
}
