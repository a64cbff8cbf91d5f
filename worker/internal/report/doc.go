// Package report tells people how a run is going and how it went.
//
// One instance of a job holds a [Recorder]. The training loop hands it each step's
// figures, which costs a lock and an append. Goroutines of the recorder's own write
// metrics.jsonl and TensorBoard's events twice a second, draw the progress bar and
// answer Prometheus, so a slow disk or terminal does not hold up a step.
//
// Each step stands once in the files, however often a run restarts. Two rules give
// that: the trainer calls [Recorder.Flush] before it commits a snapshot or checkpoint,
// so every step up to it is on record, and a recorder that starts from that step first
// drops whatever came after.
//
// Beneath it, record defines the files, and page, progress and trace each know one way of showing them.
package report
