package replica_test

import (
	"fmt"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/replica"
)

func benchmarkSteps(b *testing.B, g *replica.Graph, inputs replica.Arrays, samples int) {
	for _, c := range []struct {
		precision string
		threads   int
	}{{"float32", 1}, {"float32", 2}, {"mixed", 1}} {
		b.Run(fmt.Sprintf("%s/threads=%d", c.precision, c.threads), func(b *testing.B) {
			exe := compiled(b, g, "precision: "+c.precision)
			must.Do(b, exe.Attach(b.Context(), replica.Device{Threads: c.threads}))
			defer exe.Close()
			for b.Loop() {
				run(b, exe, inputs)
			}
			b.ReportMetric(float64(b.N*samples)/b.Elapsed().Seconds(), "samples/s")
		})
	}
}

func BenchmarkMLPStep(b *testing.B) {
	const batch = 128
	g, opt := replica.NewGraph(), adamw()
	opt.MaxGradNorm, opt.LR = 0, new(1e-6)
	logits := g.Input("x", replica.Float32, batch, 784).Linear("0", 512).ReLU().Linear("1", 256).ReLU().Linear("2", 10)
	g.Minimize(logits.CrossEntropy(g.Input("labels", replica.Int32, batch)).Mean(), opt)
	benchmarkSteps(b, g, replica.Arrays{"x": floats(uniform(1, batch*784, 0, 1)...), "labels": ints(make([]int32, batch)...)}, batch)
}

func BenchmarkGPT2Step(b *testing.B) {
	m, opt := transformer{batch: 8, context: 128, width: 256, layers: 4, vocabulary: 256}, adamw()
	opt.MaxGradNorm, opt.LR = 0, new(1e-6)
	benchmarkSteps(b, m.training(opt), m.batches(0, 1), m.batch)
}

func BenchmarkCompile(b *testing.B) {
	g := transformer{batch: 1, context: 128, width: 256, layers: 48, vocabulary: 256, dropout: 0.1}.training(adamw())
	for _, recomputation := range []string{"none", "all"} {
		b.Run("recomputation="+recomputation, func(b *testing.B) {
			for b.Loop() {
				compiled(b, g, "recomputation: "+recomputation)
			}
		})
	}
}
