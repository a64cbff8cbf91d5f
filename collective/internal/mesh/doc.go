// Package mesh carries messages between the processes of a world, over NATS or
// over TCP.
//
// A Transport moves frames and promises little: core NATS drops what a slow
// subscriber leaves unread, and tells nobody. The Mesh above it adds a sequence
// number to every frame, so that a loss is an error and never a wrong sum, and
// credits, so that a broker never holds more than it tolerates.
//
// A mesh over NATS can have a second transport, for long messages (direct.go).
//
// Credits (credit.go) return as frames arrive, not as ranks consume them. One group's
// unread messages therefore cannot block another group's. What bounds unread
// messages is the schedules, in which no sender gets far ahead of its receiver.
// They also bound how long a control frame lies behind frames that are held back
// for their Recv (pacer.go): an idleDelay for each message ahead of it.
//
// The package imports the NATS client, and of polaunch only internal/fdlimit.
package mesh
