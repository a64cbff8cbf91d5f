package report

import (
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/report/page"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/report/trace"
)

const (
	flushInterval = 500 * time.Millisecond
	drawInterval  = 100 * time.Millisecond
	// maxPending bounds the queue: with this many steps unwritten, training waits for the folder.
	maxPending = 1 << 17
)

// Options describe one attempt of a run.
type Options struct {
	Folder      *instance.Folder
	Done        int // the steps that earlier attempts finished
	Steps       int // in the whole run
	GlobalBatch int
	Restarts    int

	Progress io.Writer // nil for none
	Columns  int       // of the terminal behind Progress, or 0 if there is none

	MetricsAddr string // where Prometheus may scrape, if not empty
}

// Recorder records one attempt. It is safe for concurrent use.
type Recorder struct {
	options  Options
	status   *status
	exporter *exporter

	mu      sync.Mutex
	pending []entry
	err     error // the first failed write

	writing sync.Mutex // held for a whole flush, so that entries are written in order
	journal journal

	stop    func()
	running sync.WaitGroup
	closing sync.Once
}

// Start begins to record. It does not wait for the folder.
func Start(options Options) (*Recorder, error) {
	r := &Recorder{options: options, status: newStatus(options), journal: journal{folder: options.Folder, done: options.Done}}
	if options.MetricsAddr != "" {
		var err error
		if r.exporter, err = serveMetrics(options.MetricsAddr, r.status.metrics); err != nil {
			return nil, err
		}
		r.Note("serving metrics at " + r.exporter.url)
	}
	stopped := make(chan struct{})
	r.stop = func() { close(stopped) }
	r.running.Go(func() { every(flushInterval, stopped, func() { _ = r.Flush() }) }) // Step returns the error
	r.running.Go(func() { every(drawInterval, stopped, r.status.draw) })
	return r, nil
}

func every(interval time.Duration, stopped <-chan struct{}, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-stopped:
			return
		}
	}
}

// Step records a step. It returns the error of any earlier write, such as a full disk.
func (r *Recorder) Step(step record.Step) error {
	now := time.Now()
	r.status.step(now, step)
	return r.queue(entry{at: now, step: step})
}

// Evaluation records the scores of the weights after a step. A second one for the same step is dropped.
func (r *Recorder) Evaluation(step int, scores record.Scores) error {
	r.status.evaluation(step, scores)
	return r.queue(entry{at: time.Now(), step: record.Step{Step: step}, scores: &scores})
}

// Validation is Evaluation for the validation loss, which is too frequent to announce.
func (r *Recorder) Validation(step int, loss float64) error {
	return r.queue(entry{at: time.Now(), step: record.Step{Step: step}, scores: &record.Scores{ValidationLoss: &loss}})
}

// EndEarly says that the run ends after this step, and not after the most that it was allowed.
func (r *Recorder) EndEarly(step int) {
	r.status.endAt(step)
	r.Note(fmt.Sprintf("stopping after step %d, since the validation loss no longer improves", step))
}

func (r *Recorder) queue(e entry) error {
	r.mu.Lock()
	r.pending = append(r.pending, e)
	full, err := len(r.pending) >= maxPending, r.err
	r.mu.Unlock()
	if full {
		return r.Flush()
	}
	return err
}

// Note prints a line of its own without disturbing the progress bar.
func (r *Recorder) Note(text string) { r.status.note(text) }

// Flush returns once everything recorded so far is in the folder.
func (r *Recorder) Flush() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	entries, err := r.pending, r.err
	r.pending = make([]entry, 0, len(entries))
	r.mu.Unlock()
	if err != nil {
		return err
	}
	err = r.journal.write(entries)
	r.mu.Lock()
	r.err = err
	r.mu.Unlock()
	return err
}

// Sync is Flush, and also puts the steps on disk, as a checkpoint needs.
func (r *Recorder) Sync() error {
	if err := r.Flush(); err != nil {
		return err
	}
	return r.options.Folder.Sync(record.MetricsFile)
}

// Close ends the progress bar, frees the port and writes what is left. It may be called again.
func (r *Recorder) Close() error {
	r.closing.Do(func() {
		r.stop()
		r.running.Wait()
		r.status.end()
		if r.exporter != nil {
			r.exporter.Close()
		}
	})
	return r.Flush()
}

// Result is what is known only at the end of a run.
type Result struct {
	Name      string // of the run's folder
	Summary   record.Summary
	Config    []byte            // config.yaml
	Timelines []*trace.Timeline // in order of replica
}

// Finish closes the recorder, then writes report.html and, last of all, summary.json.
func (r *Recorder) Finish(result Result) error {
	if err := r.Close(); err != nil {
		return err
	}
	folder := r.options.Folder
	report := page.New(result.Name, result.Summary, string(result.Config), result.Timelines)
	if err := readLines(folder, record.MetricsFile, record.Steps, report.AddStep); err != nil {
		return err
	}
	for _, name := range []string{record.EvaluationsFile, record.ValidationFile} {
		if err := readLines(folder, name, record.Evaluations, report.AddEvaluation); err != nil {
			return err
		}
	}
	if err := folder.Replace(record.PageFile, report.Write); err != nil {
		return err
	}
	return folder.Replace(record.SummaryFile, result.Summary.Write)
}

func readLines[T any](folder *instance.Folder, name string, parse func(io.Reader) iter.Seq2[T, error], use func(T)) error {
	return readIfPresent(folder, name, func(r io.Reader) error { return record.EachSound(parse(r), use) })
}
