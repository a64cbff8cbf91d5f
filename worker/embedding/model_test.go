package embedding_test

import (
	"maps"
	"math"
	"slices"

	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
)

// model is the tables as plain maps in one place, with float64 arithmetic.
// It needs an InitConstant for each table.
type model struct {
	config    embedding.Config
	tables    []map[int64]*modelKey
	evictions []int64
	newest    int64
}

type modelKey struct {
	count, seen int64
	w, m, v, g  []float64 // w is nil until the key is admitted, and g unless it is in this step
}

func newModel(c embedding.Config) *model {
	m := &model{config: c, evictions: make([]int64, len(c.Tables)), newest: math.MinInt64}
	for range c.Tables {
		m.tables = append(m.tables, map[int64]*modelKey{})
	}
	return m
}

// eachKey visits every occurrence of a key, with its place in the output and its weight in the pool.
func (m *model) eachKey(s step, f func(table int, key int64, rank, sample, at int, weight float64)) {
	for rank, batch := range s.batches {
		column, offset := 0, 0
		for i, t := range m.config.Tables {
			for range max(len(t.Columns), 1) {
				bags := batch.Columns[column]
				for sample := range len(bags.Offsets) - 1 {
					keys := slices.Clone(bags.Keys[bags.Offsets[sample]:bags.Offsets[sample+1]])
					keys = slices.DeleteFunc(keys, func(key int64) bool { return key == -1 })
					weight := 1.0
					if t.Pooling == "mean" {
						weight /= float64(len(keys))
					}
					for _, key := range keys {
						f(i, key, rank, sample, sample*m.config.Width()+offset, weight)
					}
				}
				column, offset = column+1, offset+t.Dim
			}
		}
	}
}

func (m *model) lookup(s step) [][]float64 {
	var outs [][]float64
	for _, g := range s.gradients {
		outs = append(outs, make([]float64, len(g)))
	}
	m.eachKey(s, func(table int, key int64, rank, _, at int, weight float64) {
		if k := m.tables[table][key]; k != nil {
			for d, w := range k.w {
				outs[rank][at+d] += weight * w
			}
		}
	})
	return outs
}

func (m *model) admit(s step) {
	m.eachKey(s, func(table int, key int64, rank, sample, _ int, _ float64) {
		t, time := m.config.Tables[table], s.batches[rank].Times[sample]
		k := m.tables[table][key]
		if k == nil {
			k = &modelKey{seen: time}
			m.tables[table][key] = k
		}
		k.count, k.seen = k.count+1, max(k.seen, time)
		if k.w == nil && k.count >= int64(t.AccessThreshold) {
			k.w, k.m, k.v = slices.Repeat([]float64{*t.InitConstant}, t.Dim), make([]float64, t.Dim), make([]float64, t.Dim)
		}
	})
	for _, batch := range s.batches {
		m.newest = slices.Max(append([]int64{m.newest}, batch.Times...))
	}
}

func (m *model) update(n int, s step) {
	m.eachKey(s, func(table int, key int64, rank, _, at int, weight float64) {
		k := m.tables[table][key]
		if k.w == nil || slices.Contains(m.config.Tables[table].PaddingKeys, key) {
			return
		}
		if k.g == nil {
			k.g = make([]float64, len(k.w))
		}
		if m.config.GradientReduction != "sum" {
			weight /= float64(len(s.batches))
		}
		for d := range k.g {
			k.g[d] += weight * float64(s.gradients[rank][at+d])
		}
	})
	for i, t := range m.config.Tables {
		for key, k := range m.tables[i] {
			k.learn(m.config.Optimizer, t.Name, n+1)
			if t.EvictionThreshold > 0 && (n+1)%m.config.EvictEverySteps == 0 && m.newest-k.seen >= t.EvictionThreshold {
				if delete(m.tables[i], key); k.w != nil {
					m.evictions[i]++
				}
			}
		}
	}
}

func (k *modelKey) learn(o optimizer.Config, table string, t int) {
	v := o.ValuesFor(table)
	lr := *v.LR * o.Schedule.Factor(t)
	for d, g := range k.g {
		switch g += *v.WeightDecay * k.w[d]; o.Type {
		case optimizer.SGD:
			k.w[d] -= lr * g
		case optimizer.Adagrad:
			k.v[d] += g * g
			k.w[d] -= lr * g / (math.Sqrt(k.v[d]) + *v.Eps)
		default:
			b1, b2 := v.Betas[0], v.Betas[1]
			k.m[d], k.v[d] = b1*k.m[d]+(1-b1)*g, b2*k.v[d]+(1-b2)*g*g
			k.w[d] -= lr * math.Sqrt(1-math.Pow(b2, float64(t))) / (1 - math.Pow(b1, float64(t))) * k.m[d] / (math.Sqrt(k.v[d]) + *v.Eps)
		}
	}
	k.g = nil
}

// rows returns a table's admitted keys in order, and their weights.
func (m *model) rows(table int) (keys []int64, weights []float64) {
	for _, key := range slices.Sorted(maps.Keys(m.tables[table])) {
		if k := m.tables[table][key]; k.w != nil {
			keys, weights = append(keys, key), append(weights, k.w...)
		}
	}
	return keys, weights
}
