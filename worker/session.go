package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/report/record"
	"github.com/polaunch/polaunch/worker/internal/sparse"
)

// session is one instance's part in one attempt.
//
// One goroutine drives it, and one executable runs all its replicas. So every
// collective but the device's own is between instances.
type session struct {
	task
	in       *instance.Instance
	cfg      *config.Config
	requests *requests
	tables   *sparse.Tables   // nil unless the model has any
	dumps    *instance.Folder // nil without dump.path
	// sentBefore is the traffic of the attempts that led to the restored state.
	sentBefore record.Traffic
	// peers has one rank for each instance, in order.
	peers *collective.Group
	// note prints a line for the user. Only the leader's does anything.
	note func(text string)
}

func newSession(in *instance.Instance, t task, requests *requests) (*session, error) {
	cfg, err := config.Load(t.Source, t.Mode)
	if err != nil {
		return nil, err
	}
	requests.orderly.Store(in.Attempt() > 0) // A snapshot may hold work that no checkpoint has.
	// A run's config.yaml spells out the default, so only another value may replace --collective-timeout.
	if cfg.OpTimeout != replica.DefaultOptions().OpTimeout {
		in.World().SetOpTimeout(cfg.OpTimeout)
	}
	s := &session{task: t, in: in, cfg: cfg, requests: requests, note: func(string) {}}
	if s.leader() {
		s.note = func(text string) { fmt.Fprintln(os.Stderr, text) }
	}
	firsts := make([]int, in.Count())
	for i := range firsts {
		firsts[i] = i * in.LocalReplicas()
	}
	s.peers, err = in.Group(0).Subgroup(firsts)
	return s, err
}

// leader reports whether this is the instance that speaks and writes for the job.
func (s *session) leader() bool { return s.in.Index() == 0 }

func (s *session) notef(format string, args ...any) { s.note(fmt.Sprintf(format, args...)) }

// gather returns every instance's value to the leader, and nil to the others.
// Values travel as JSON: it is for what happens once in many steps.
func gather[T any](ctx context.Context, s *session, value T) ([]T, error) {
	mine, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, s.in.Count())
	sizes[s.in.Index()] = int64(len(mine))
	if err := collective.AllGather(ctx, s.peers, sizes, nil); err != nil {
		return nil, err
	}
	width := int(slices.Max(sizes))
	padded := append(mine, make([]byte, width-len(mine))...)
	if !s.leader() {
		return nil, collective.Gather(ctx, s.peers, nil, padded, 0)
	}
	all, values := make([]byte, width*len(sizes)), make([]T, len(sizes))
	err = collective.Gather(ctx, s.peers, all, padded, 0)
	for i := 0; err == nil && i < len(values); i++ {
		err = json.Unmarshal(all[i*width:][:sizes[i]], &values[i])
	}
	return values, err
}

// decide runs f on the leader, and gives every instance the result.
func decide[T any](ctx context.Context, s *session, f func() (T, error)) (value T, err error) {
	var encoded []byte
	if s.leader() {
		if value, err = f(); err == nil {
			encoded, err = json.Marshal(value)
		}
		if err != nil {
			return value, err
		}
	}
	size := []int64{int64(len(encoded))}
	if err := collective.Broadcast(ctx, s.peers, size, 0); err != nil {
		return value, err
	}
	encoded = append(encoded, make([]byte, int(size[0])-len(encoded))...)
	if err := collective.Broadcast(ctx, s.peers, encoded, 0); err != nil || s.leader() {
		return value, err
	}
	return value, json.Unmarshal(encoded, &value)
}

// lead runs f on the leader while the others wait.
func (s *session) lead(ctx context.Context, f func() error) error {
	if s.leader() {
		if err := f(); err != nil {
			return err
		}
	}
	return s.peers.Barrier(ctx)
}

// sent returns the collective payload of all instances, since the run began.
func (s *session) sent(ctx context.Context) (record.Traffic, error) {
	mine, before := s.in.World().BytesSent(), s.sentBefore
	sums := []int64{mine.SharedMemory, mine.NATS, mine.TCP}
	err := collective.AllReduce(ctx, s.peers, sums, collective.Sum)
	return record.Traffic{SHM: before.SHM + sums[0], NATS: before.NATS + sums[1], TCP: before.TCP + sums[2]}, err
}
