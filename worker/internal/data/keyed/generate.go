package keyed

import (
	"crypto/sha256"
	"fmt"
	"math/bits"

	"github.com/polaunch/polaunch/internal/random"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
)

const (
	samplesPerSecond = 4096
	// The lowest 1/hotShare of a column's keys decide the label. They make about 18% of its draws.
	hotShare = 1024
	// One label in flipOneIn is flipped.
	flipOneIn = 10
)

// Generated describes one column of made-up keys.
type Generated struct {
	Name          string
	KeysPerSample int
	KeyRange      int64 // keys count from 0 and stay below this
}

// Generate returns a training set, and a test set or nil, that take no memory: each
// sample is computed from its index, in integers, and so alike on every machine.
//
// Low keys are far more common than high ones. Each of the most common keys votes for one
// label, and a sample takes its keys' majority, or now and then the opposite.
func Generate(seed uint64, trainSamples, testSamples int, columns []Generated) (train, test Set) {
	streams := make([]columnStreams, len(columns))
	for i := range streams {
		streams[i] = columnStreams{random.New(seed, random.Synthetic, 1, uint64(i)), random.New(seed, random.Synthetic, 2, uint64(i))}
	}
	noise := random.New(seed, random.Synthetic, 0, 0)
	train = &generator{columns, streams, noise, 0, trainSamples}
	if testSamples > 0 {
		test = &generator{columns, streams, noise, trainSamples, testSamples}
	}
	return train, test
}

type columnStreams struct{ keys, votes random.Stream }

type generator struct {
	columns        []Generated
	streams        []columnStreams
	noise          random.Stream
	first, samples int
}

func (g *generator) Len() int                 { return g.samples }
func (g *generator) Labelled() bool           { return true }
func (g *generator) Path() string             { return "" }
func (g *generator) EmptyLine() int           { return 0 }
func (g *generator) MostKeys(column int) int  { return g.columns[column].KeysPerSample }
func (g *generator) Numeric([]float32, []int) {}

func (g *generator) Schema() Schema {
	schema := Schema{Format: schemaFormat, Dense: data.LabelsOnly("label", "0", "1")}
	for _, column := range g.columns {
		schema.Columns = append(schema.Columns, column.Name)
	}
	return schema
}

func (g *generator) Fingerprint() string {
	sum := sha256.Sum256(fmt.Append(nil, g.columns, uint64(g.noise), g.first, g.samples))
	return fmt.Sprintf("generated-%x", sum[:8])
}

// key returns KeyRange × u⁴ for a uniform u.
func (g *generator) key(column, sample, slot int) int64 {
	c := &g.columns[column]
	u := g.streams[column].keys.Uint64(uint64((g.first+sample)*c.KeysPerSample + slot))
	u, _ = bits.Mul64(u, u)
	u, _ = bits.Mul64(u, u)
	key, _ := bits.Mul64(u, uint64(c.KeyRange))
	return int64(key)
}

func (g *generator) Keys(b *embedding.Batch, samples []int) {
	reset(b, len(g.columns))
	for column := range b.Columns {
		bags := &b.Columns[column]
		for _, sample := range samples {
			for slot := range g.columns[column].KeysPerSample {
				bags.Keys = append(bags.Keys, g.key(column, sample, slot))
			}
			bags.Offsets = append(bags.Offsets, len(bags.Keys))
		}
	}
	for _, sample := range samples {
		b.Times = append(b.Times, int64((g.first+sample)/samplesPerSecond))
	}
}

func (g *generator) Labels(dst []float32, samples []int) {
	for i, sample := range samples {
		noise := g.noise.Below(uint64(g.first+sample), 2*flipOneIn)
		votes := g.votes(sample)
		positive := votes > 0 || votes == 0 && noise%2 == 0
		if dst[i] = 0; positive != (noise < 2) {
			dst[i] = 1
		}
	}
}

func (g *generator) votes(sample int) (votes int) {
	for column, c := range g.columns {
		for slot := range c.KeysPerSample {
			if key := g.key(column, sample, slot); key <= c.KeyRange/hotShare {
				votes += 2*int(g.streams[column].votes.Below(uint64(key), 2)) - 1
			}
		}
	}
	return votes
}
