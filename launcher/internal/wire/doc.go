// Package wire carries calls and notices between two processes of a job.
//
// A [Peer] is one end of a link. The same type runs over every kind of stream:
// a Unix socket between an instance and its agent, which also passes open
// files; NATS between the launcher and agents; and an agent's standard streams,
// in lines of text, for the start-up exchange.
//
// Sending never blocks, so an event loop cannot hang on a frozen host. The
// protocols bound the queue instead: whatever repeats is a call, whose sender
// waits for the reply before it sends more.
//
// Users' programs link this package, so it may import the NATS client but not the server.
package wire
