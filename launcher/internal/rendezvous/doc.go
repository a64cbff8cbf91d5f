// Package rendezvous joins the nodes of a job that the user starts on each of them.
//
// One node leads: it listens at the endpoint, and is the job's launcher. Every other follows:
// it dials in, and then starts agents as the leader asks. They meet under mutual TLS that
// derives from the token, which is never sent.
package rendezvous
