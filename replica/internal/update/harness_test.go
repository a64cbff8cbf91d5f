package update

import (
	"context"
	"math"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/replica/internal/threadpool"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// failer is what the harness needs of *testing.T, *testing.B and *rapid.T.
type failer interface {
	must.T
	Fatalf(format string, args ...any)
}

// job is all replicas of an update, in one process.
type job struct {
	t        failer
	cfg      Config
	world    *collective.World
	replicas []*Updater
	pools    []*threadpool.Pool
	step     int

	// gradient fills g with one micro batch's gradient of the unscaled loss.
	gradient func(g []float32, tensor, step, micro, rank int)
	// overflow tells whether a replica's backward pass overflowed.
	overflow func(step, rank int) bool
}

// startJob starts replicas with random weights and gradients. Close it.
func startJob(t failer, cfg Config, threads int) *job {
	t.Helper()
	cfg.Replicas, cfg.MicroBatches = max(cfg.Replicas, 1), max(cfg.MicroBatches, 1)
	plan, err := NewPlan(cfg)
	must.Do(t, err)
	j := &job{
		t: t, cfg: cfg, replicas: make([]*Updater, cfg.Replicas), pools: make([]*threadpool.Pool, cfg.Replicas),
		overflow: func(int, int) bool { return false },
		gradient: func(g []float32, tensor, step, micro, rank int) {
			random.New(1, random.Synthetic, uint64(step), uint64(tensor)).Sub(uint64(micro)).Sub(uint64(rank)).FillUniform(g, 0, -0.1, 0.1)
		},
	}
	j.world, err = collective.Local(cfg.Replicas)
	must.Do(t, err)
	must.Do(t, j.world.Each(func(g *collective.Group) (err error) {
		j.pools[g.Rank()] = threadpool.New(kernel.Best(), threads)
		j.replicas[g.Rank()], err = New(context.Background(), plan, g, IPUs{
			Pools: j.pools[g.Rank():][:1], Of: make([]int, len(cfg.Tensors)), Each: func(f func(int)) { f(0) },
		})
		return err
	}))
	for i, tensor := range cfg.Tensors {
		w := make([]float32, tensor.Len)
		random.New(1, random.Init, 0, uint64(i)).FillUniform(w, 0, -1, 1)
		if tensor.Half != 0 {
			kernel.Go.Round(w, w, kernel.Rounding{Format: tensor.Half})
		}
		j.setWeights(i, w)
	}
	return j
}

func (j *job) close() {
	for rank, u := range j.replicas {
		u.Close()
		j.pools[rank].Close()
	}
	must.Do(j.t, j.world.Close())
}

func (j *job) setWeights(i int, w []float32) {
	for _, u := range j.replicas {
		copy(u.WeightsToSet(i), w)
	}
}

// run makes some steps, and returns each replica's result of the last.
func (j *job) run(steps int) []Result {
	j.t.Helper()
	results := make([]Result, len(j.replicas))
	must.Do(j.t, j.world.Each(func(g *collective.Group) (err error) {
		for step := j.step; step < j.step+steps && err == nil; step++ {
			j.backward(g.Rank(), step)
			results[g.Rank()], err = j.replicas[g.Rank()].Finish(context.Background(), j.overflow(step, g.Rank()))
		}
		return err
	}))
	j.step += steps
	return results
}

func (j *job) backward(rank, step int) {
	u := j.replicas[rank]
	u.Begin(7, step)
	for micro := range j.cfg.MicroBatches {
		for n := range j.cfg.Tensors {
			i := (n + rank) % len(j.cfg.Tensors) // no two replicas finish in one order
			g := make([]float32, j.cfg.Tensors[i].Len)
			j.gradient(g, i, step, micro, rank)
			if micro == 0 && !u.plan.Combined() {
				clear(u.Gradient(i))
			}
			kernel.Best().AddScaled(u.Gradient(i), u.Gradient(i), g, u.LossScale())
			u.Accumulated(i, micro)
		}
	}
}

// weights returns a copy of a replica's tensors, end to end.
func (j *job) weights(rank int) []float32 {
	var all []float32
	for i := range j.cfg.Tensors {
		all = append(all, j.replicas[rank].Weights(i)...)
	}
	return all
}

// state puts the whole state together from the pieces that each replica owns.
func (j *job) state() map[string][]float32 {
	j.t.Helper()
	whole, covered := map[string][]float32{}, map[string]int{}
	for _, u := range j.replicas {
		for _, p := range u.Owned() {
			if whole[p.Name] == nil {
				whole[p.Name] = slices.Repeat([]float32{float32(math.NaN())}, p.Total)
			}
			must.Do(j.t, u.ReadState(p.Name, p.Offset, whole[p.Name][p.Offset:p.Offset+p.Len]))
			covered[p.Name] += p.Len
		}
	}
	for name, values := range whole {
		if covered[name] != len(values) || !kernel.Go.Finite(values) {
			j.t.Fatalf("the owned pieces of %s do not cover its %d elements once", name, len(values))
		}
	}
	return whole
}

// restore loads another job's weights and state.
func (j *job) restore(from *job) {
	j.t.Helper()
	for i := range j.cfg.Tensors {
		j.setWeights(i, from.replicas[0].Weights(i))
	}
	state := from.state()
	for _, u := range j.replicas {
		u.SetCounters(from.replicas[0].Counters())
		for _, p := range u.Held() {
			must.Do(j.t, u.WriteState(p.Name, p.Offset, state[p.Name][p.Offset:p.Offset+p.Len]))
		}
	}
	j.step = from.step
}

func tensorsOf(lens ...int) []Tensor {
	tensors := make([]Tensor, len(lens))
	for i, n := range lens {
		tensors[i] = Tensor{Name: string(rune('a' + i)), Len: n, ID: uint64(i)}
	}
	return tensors
}

func parse(t failer, text string) optimizer.Config {
	t.Helper()
	var c optimizer.Config
	must.Do(t, yaml.Unmarshal([]byte(text), &c))
	return c
}

func sameBits(t failer, what string, got, want []float32) {
	t.Helper()
	within(t, what, got, want, 0)
}

func within[F float32 | float64](t failer, what string, got []float32, want []F, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i])-float64(want[i])) <= tolerance) {
			t.Fatalf("%s: element %d is %v, want %v within %v", what, i, got[i], want[i], tolerance)
		}
	}
}
