package train

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/instance"
	"github.com/polaunch/polaunch/worker/internal/config"
	"github.com/polaunch/polaunch/worker/internal/models"
	"github.com/polaunch/polaunch/worker/internal/session"
)

func TestSpeedLeavesOutWarmUpAndPauses(t *testing.T) {
	start := time.Now()
	s := throughput{since: start}
	s.count(0, 10, start.Add(20*time.Second))
	if got := s.stepsPerSecond(); got != 0.5 {
		t.Errorf("the warm-up alone gives %v steps a second", got)
	}
	s.count(10, 10, start.Add(21*time.Second))
	s.exclude(7 * time.Second)
	s.count(20, 2, start.Add(30*time.Second))
	if got := s.stepsPerSecond(); got != 4 {
		t.Errorf("got %v steps a second, want 4", got)
	}
}

// started returns a trainer of the built-in digits that is about to take a step.
func started(t *testing.T, out string, replicas int, sets ...string) *trainer {
	t.Helper()
	in, err := instance.Join(t.Context(), instance.DefaultReplicas(replicas))
	must.Do(t, err)
	t.Cleanup(func() { in.Close() })
	task := session.Task{Mode: config.Training, Source: config.Source{Sets: sets, Replicas: replicas}, Out: out, Resume: true}
	s := must.Get(session.New(in, task, &session.Signals{}))
	tr := &trainer{Session: s, model: must.Get(models.Load(s.Config, nil, models.Stored{}, nil))}
	t.Cleanup(tr.close)
	must.Do(t, tr.start(t.Context()))
	return tr
}

func TestAReplicaThatDriftsIsNamed(t *testing.T) {
	tr := started(t, t.TempDir(), 3, "shard_optimizer=false")
	must.Do(t, tr.advance(t.Context()))
	tr.device.LocalWeights(0)[2].Float32[7] += 0.001
	var err error
	for err == nil && tr.step <= checksumInterval {
		err = tr.advance(t.Context())
	}
	const want = "after step 100, the weights of replica 0 (instance 0) differ from those of replica 1"
	if fault.KindOf(err) != fault.Permanent || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestThreeReplicasRestoreTheStateOfFourExactly(t *testing.T) {
	out := t.TempDir()
	var states []map[string][]float32
	for _, replicas := range []int{4, 3} {
		t.Run(fmt.Sprint(replicas), func(t *testing.T) {
			tr := started(t, out, replicas, "global_batch=12")
			if replicas == 4 {
				must.Do(t, tr.advance(t.Context()))
				must.Do(t, tr.checkpoint(t.Context()))
			}
			pieces, _, err := tr.capture(t.Context())
			must.Do(t, err)
			whole := map[string][]float32{}
			for _, p := range pieces {
				whole[p.Name] = append(whole[p.Name], make([]float32, max(0, p.Range().To-len(whole[p.Name])))...)
				copy(whole[p.Name][p.Offset:], p.Values)
			}
			states = append(states, whole)
		})
	}
	if len(states[0]) != 18 || !reflect.DeepEqual(states[0], states[1]) {
		t.Errorf("%d tensors were saved, and not restored exactly", len(states[0]))
	}
}
