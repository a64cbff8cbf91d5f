package report

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/polaunch/polaunch/worker/internal/report/progress"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// speedWindow is the least time over which the speed is averaged, once the run is that old.
const speedWindow = 3 * time.Second

// mark is when a step ended.
type mark struct {
	step int
	at   time.Time
}

// status holds the newest figures, for the progress bar and for Prometheus.
type status struct {
	options Options

	mu           sync.Mutex
	newest       record.Step
	scores       record.Scores
	older, newer mark // the speed is measured from older, which newer replaces after each window
	last         mark

	drawing sync.Mutex // apart from mu, so that a blocked terminal does not block a step
	display *progress.Display
}

func newStatus(options Options) *status {
	return &status{options: options, display: progress.New(cmp.Or(options.Progress, io.Discard), options.Steps, options.Columns)}
}

func (s *status) step(now time.Time, step record.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest, s.last = step, mark{step.Step, now}
	if s.older.step == 0 {
		s.older, s.newer = s.last, s.last
	} else if now.Sub(s.newer.at) >= speedWindow {
		s.older, s.newer = s.newer, s.last
	}
}

// evaluation announces the scores taken on the way. The trainer's last lines give the final ones.
func (s *status) evaluation(step int, scores record.Scores) {
	s.mu.Lock()
	s.scores = scores
	s.mu.Unlock()
	if step < s.options.Steps {
		text := fmt.Sprintf("after step %d:", step)
		for name, value := range scores.All() {
			text += fmt.Sprintf("  %s %#.4g", name, value)
		}
		s.note(text)
	}
}

func (s *status) endAt(step int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Steps = step
}

func (s *status) state() progress.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := progress.State{Step: s.newest.Step, Loss: s.newest.Loss}
	// Steps that are reported together, after one call of the device, have no time between them.
	if elapsed := s.last.at.Sub(s.older.at); elapsed >= drawInterval/10 {
		perStep := elapsed.Seconds() / float64(s.last.step-s.older.step)
		state.SamplesPerSecond = float64(s.options.GlobalBatch) / perStep
		state.Left = time.Duration(float64(s.options.Steps-state.Step) * perStep * float64(time.Second))
	}
	return state
}

func (s *status) draw() {
	s.show(func(state progress.State) { s.display.Show(time.Now(), state) })
}

func (s *status) end() { s.show(s.display.End) }

func (s *status) show(draw func(progress.State)) {
	s.drawing.Lock()
	defer s.drawing.Unlock()
	if state := s.state(); state.Step > 0 {
		draw(state)
	}
}

func (s *status) note(text string) {
	s.drawing.Lock()
	defer s.drawing.Unlock()
	s.display.Note(text)
}

func (s *status) metrics() []metric {
	speed := s.state().SamplesPerSecond
	s.mu.Lock()
	defer s.mu.Unlock()
	step := max(s.newest.Step, s.options.Done)
	metrics := []metric{
		{Name: "step", Help: "The last finished step.", Value: float64(step)},
		{Name: "planned_steps", Help: "The steps in the whole run.", Value: float64(s.options.Steps)},
		{Name: "samples_per_second", Help: "The speed over the last few seconds.", Value: speed},
		{Name: "restarts_total", Help: "The restarts of this job.", Value: float64(s.options.Restarts), Counter: true},
	}
	if s.newest.Step > 0 {
		metrics = append(metrics,
			metric{Name: "loss", Help: "The last step's loss.", Value: s.newest.Loss},
			metric{Name: "learning_rate", Help: "The last step's learning rate.", Value: s.newest.LR})
	}
	for name, value := range s.scores.All() {
		metrics = append(metrics, metric{Name: name, Help: "From the last evaluation.", Value: value})
	}
	return metrics
}
