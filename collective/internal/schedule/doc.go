// Package schedule turns a collective call into the steps that one rank runs.
// It is pure: no memory is touched, nothing is sent and no clock is read.
//
// A node is a set of ranks that share memory. Inside a node a step reads and
// writes the other ranks' buffers in place, and Sync steps keep those accesses
// apart. Between nodes there are Send and Recv steps. A Send never waits for
// its Recv.
//
// Every call takes one of four shapes:
//
//   - A leader-based schedule (leader.go) serves small buffers in few rounds. A node's first
//     rank works for the whole node, so a node sends once.
//   - Stripes (stripes.go) serve large ones. The buffer goes in chunks, each cut
//     into one span for each rank, and every span has one owner in every node.
//     Owners reduce inside their node, then across nodes, then hand out results.
//   - Halving (halving.go) serves a large all-reduce among many nodes, in a logarithmic
//     number of rounds and messages.
//   - An exchange (exchange.go) carries all-to-all, gather and scatter straight
//     from rank to rank.
//
// Every schedule keeps three more promises, which the tests prove:
//
//   - No rank finishes before it has heard, perhaps through others, from all.
//     Empty messages are sent for that reason. So when ranks disagree on a call
//     none returns success, and a fast sender is never more than a few chunks
//     ahead of a slow receiver.
//   - In a node of several ranks, a Sync comes before any Recv and any use of
//     another rank's In or Out. That is where the ranks compare their calls.
//   - When a rank finishes, no other still uses its In or Out.
package schedule
