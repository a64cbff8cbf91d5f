// Package instance is what a Go program imports to take part in a job that
// polaunch starts.
//
// [Join] waits for the job's other instances and returns this one's place: its
// index, its block of replicas, and a [collective.Group] for each of them. With
// no launcher the job is this one instance, so the same program runs under go run
// and go test.
//
//	func main() { os.Exit(instance.Report(run(context.Background()))) }
//
//	func run(ctx context.Context) error {
//		in, err := instance.Join(ctx)
//		if err != nil {
//			return err
//		}
//		defer in.Close()
//		return collective.AllReduce(ctx, in.Group(0), gradients, collective.Sum)
//	}
//
// # Failures
//
// When one instance fails, the launcher ends them all and, with --max-restarts,
// starts a new attempt. A program goes on from where it was with
// [Instance.LoadSnapshot], having called [Instance.SaveSnapshot] whenever
// [Instance.SnapshotDue] said so. [Report] hands an error to the launcher, which
// prints the first cause once, however many instances run into it. An error that is
// marked with [Permanent] is never retried.
//
// # Signals
//
// After Ctrl-C or SIGTERM, each instance gets that signal and has --grace to exit;
// collectives and folders work meanwhile. SIGUSR1 and SIGUSR2 are passed on.
//
// The package links neither the launcher nor the NATS server.
package instance
