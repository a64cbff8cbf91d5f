// Package supervisor decides everything about a job: when an attempt starts and stops, who
// is lost, which failure came first, and whether to try again.
//
// It is a state machine with no socket, process or clock. [Machine.Step] takes an [Event] and
// the time, and returns the [Action] values that its caller must carry out. What comes of an
// action returns as another event.
//
//	Connecting ──► Starting ──► Running ──► Stopping ──► Ended
//	                  ▲                        │
//	                  └──── WaitingForHosts ◄──┘
//
// Silence is counted in [Tick] events, never by the time. So a launcher that was itself
// stopped or starved accuses nobody.
//
// The files in testdata are transcripts of events and the actions that they must give.
package supervisor
