// Package session is what training and inference share: one instance's place in its job, the small
// collectives by which instances agree, signals, the run's folder, and the last lines on the screen.
package session

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

// Task is a request that depends on no file and no working directory: the payload of a job.
type Task struct {
	Mode   config.Mode
	Source config.Source

	Out         string // as the user named it, for messages; the launcher resolves it
	Resume      bool
	From, Data  string
	Trace       string
	MetricsAddr string
	ModuleFile  string // an ONNX model's, on the launcher's machine
}

// Session is one instance's part in one attempt.
//
// One goroutine drives it, and one executable runs all its replicas. So every
// collective but the device's own is between instances.
type Session struct {
	Task
	In      *instance.Instance
	Config  *config.Config
	Signals *Signals
	Tables  *sparse.Tables   // nil unless the model has any
	Dumps   *instance.Folder // nil without dump.path
	// SentBefore is the traffic of the attempts that led to the restored state.
	SentBefore record.Traffic
	// Peers has one rank for each instance, in order.
	Peers *collective.Group
	// Note prints a line for the user. Only the leader's does anything.
	Note func(text string)
}

// New loads the task's config for an instance that has joined.
func New(in *instance.Instance, t Task, signals *Signals) (*Session, error) {
	cfg, err := config.Load(t.Source, t.Mode)
	if err != nil {
		return nil, err
	}
	signals.Orderly.Store(in.Attempt() > 0) // A snapshot may hold work that no checkpoint has.
	if cfg.Given("op_timeout") {            // Otherwise --collective-timeout holds.
		in.World().SetOpTimeout(cfg.OpTimeout)
	}
	s := &Session{Task: t, In: in, Config: cfg, Signals: signals, Note: func(string) {}}
	if s.Leader() {
		s.Note = func(text string) { fmt.Fprintln(os.Stderr, text) }
	}
	firsts := make([]int, in.Count())
	for i := range firsts {
		firsts[i] = i * in.LocalReplicas()
	}
	s.Peers, err = in.Group(0).Subgroup(firsts)
	return s, err
}

// Leader reports whether this is the instance that speaks and writes for the job.
func (s *Session) Leader() bool { return s.In.Index() == 0 }

// Notef is Note with a format.
func (s *Session) Notef(format string, args ...any) { s.Note(fmt.Sprintf(format, args...)) }

// Gather returns every instance's value to the leader, and nil to the others.
// Values travel as JSON: it is for what happens once in many steps.
func Gather[T any](ctx context.Context, s *Session, value T) ([]T, error) {
	mine, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, s.In.Count())
	sizes[s.In.Index()] = int64(len(mine))
	if err := collective.AllGather(ctx, s.Peers, sizes, nil); err != nil {
		return nil, err
	}
	width := int(slices.Max(sizes))
	padded := append(mine, make([]byte, width-len(mine))...)
	if !s.Leader() {
		return nil, collective.Gather(ctx, s.Peers, nil, padded, 0)
	}
	all, values := make([]byte, width*len(sizes)), make([]T, len(sizes))
	err = collective.Gather(ctx, s.Peers, all, padded, 0)
	for i := 0; err == nil && i < len(values); i++ {
		err = json.Unmarshal(all[i*width:][:sizes[i]], &values[i])
	}
	return values, err
}

// Decide runs f on the leader, and gives every instance the result.
func Decide[T any](ctx context.Context, s *Session, f func() (T, error)) (value T, err error) {
	var encoded []byte
	if s.Leader() {
		if value, err = f(); err == nil {
			encoded, err = json.Marshal(value)
		}
		if err != nil {
			return value, err
		}
	}
	size := []int64{int64(len(encoded))}
	if err := collective.Broadcast(ctx, s.Peers, size, 0); err != nil {
		return value, err
	}
	encoded = append(encoded, make([]byte, int(size[0])-len(encoded))...)
	if err := collective.Broadcast(ctx, s.Peers, encoded, 0); err != nil || s.Leader() {
		return value, err
	}
	return value, json.Unmarshal(encoded, &value)
}

// Lead runs f on the leader while the others wait.
func (s *Session) Lead(ctx context.Context, f func() error) error {
	if s.Leader() {
		if err := f(); err != nil {
			return err
		}
	}
	return s.Peers.Barrier(ctx)
}

// Sent returns the collective payload of all instances, since the run began.
func (s *Session) Sent(ctx context.Context) (record.Traffic, error) {
	mine, before := s.In.World().BytesSent(), s.SentBefore
	sums := []int64{mine.SharedMemory, mine.NATS, mine.TCP}
	err := collective.AllReduce(ctx, s.Peers, sums, collective.Sum)
	return record.Traffic{SHM: before.SHM + sums[0], NATS: before.NATS + sums[1], TCP: before.TCP + sums[2]}, err
}
