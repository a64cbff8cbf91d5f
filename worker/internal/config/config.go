package config

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// The values of model.type. Custom is the model of a user's own program.
const (
	MLP         = "mlp"
	GPT2        = "gpt2"
	Recommender = "recommender"
	ONNX        = "onnx"
	Custom      = "custom"
)

// Config is a checked config, with every default filled in. docs/config.md describes each key.
type Config struct {
	Model     Model             `yaml:"model"`
	Data      Data              `yaml:"data"`
	Optimizer optimizer.Config  `yaml:"optimizer"`
	Embedding embedding.Options `yaml:"embedding,omitempty"`

	// After Load, both batch sizes are set, and at most one of Steps and Epochs.
	GlobalBatch int `yaml:"global_batch"`
	MicroBatch  int `yaml:"micro_batch,omitempty"`
	Steps       int `yaml:"steps,omitempty"`
	Epochs      int `yaml:"epochs,omitempty"`

	Checkpoint    Checkpoint    `yaml:"checkpoint"`
	Evaluation    Evaluation    `yaml:"evaluation"`
	EarlyStopping EarlyStopping `yaml:"early_stopping,omitempty"`
	Prefetch      bool          `yaml:"prefetch"`

	replica.Options `yaml:",inline"`

	given     *yamltree.Node    // what the user wrote, with origins
	inference *yamltree.Node    // how inference differs from that
	flags     map[string]string // by key, the launch flags that gave a value
}

// Model chooses a built-in model and its size.
type Model struct {
	Type       string  `yaml:"type"`
	Hidden     Sizes   `yaml:"hidden,omitempty"`
	Layers     int     `yaml:"layers,omitempty"`
	Width      int     `yaml:"width,omitempty"`
	Heads      int     `yaml:"heads,omitempty"`
	Context    int     `yaml:"context,omitempty"`
	Vocabulary int     `yaml:"vocabulary,omitempty"`
	Dropout    float64 `yaml:"dropout,omitempty"`
	Init       string  `yaml:"init,omitempty"`

	File   string                    `yaml:"file,omitempty"`
	Frozen replica.OneOrEach[string] `yaml:"frozen,omitempty,flow"`

	Tables map[string]Table `yaml:"tables,omitempty"` // in the order of [Config.Tables]
}

// Sizes is a list of layer widths.
type Sizes []int

// IsZero keeps an empty list, which is a linear model, in a written config.
func (s Sizes) IsZero() bool { return s == nil }

// Data says what to train on, and in which order.
type Data struct {
	data.Spec `yaml:",inline"`
	Shuffle   bool `yaml:"shuffle"`

	// The recommender's.
	Numeric  []string  `yaml:"numeric,omitempty,flow"`
	Time     string    `yaml:"time,omitempty"`
	Generate *Generate `yaml:"generate,omitempty"`
}

// Checkpoint says how often to save, and how many checkpoints to keep.
type Checkpoint struct {
	EverySteps int `yaml:"every_steps"`
	Keep       int `yaml:"keep"`
}

// Evaluation says how often to score the test set before the end of the run.
type Evaluation struct {
	EverySteps int `yaml:"every_steps"`
}

// EarlyStopping says how the validation data chooses the weights, and when it ends the run.
type EarlyStopping struct {
	EverySteps int     `yaml:"every_steps,omitempty"`
	Averaging  float64 `yaml:"averaging,omitempty"`
	Patience   int     `yaml:"patience,omitempty"`
	MaxSteps   int     `yaml:"max_steps,omitempty"`
}

// defaults returns the values of the keys that do not depend on other keys.
func defaults(modelType string) *Config {
	c := &Config{
		Model:      Model{Type: modelType},
		Data:       Data{Shuffle: true},
		Optimizer:  optimizer.Config{Type: optimizer.AdamW},
		Checkpoint: Checkpoint{EverySteps: 1000, Keep: 3},
		Options:    replica.DefaultOptions(),
	}
	switch modelType {
	case MLP:
		c.Model.Hidden = Sizes{128, 64}
		c.Data.Normalize, c.Data.Task = data.Standard, data.Auto
	case Recommender:
		c.Model.Hidden, c.Data.Normalize = Sizes{128, 64}, data.Standard
		c.Embedding = embedding.Options{CacheMode: "hbm", Optimizer: optimizer.Config{Type: optimizer.LazyAdam}}
	case ONNX:
		c.Data.Normalize, c.Data.Task = data.None, data.Auto
	case GPT2:
		c.Model.Layers, c.Model.Width, c.Model.Heads, c.Model.Context = 4, 256, 4, 128
		c.Data.Task = data.Auto
	}
	return c
}

// StepsFor returns the most steps of the run, given the steps in one pass over the data.
func (c *Config) StepsFor(stepsPerEpoch int) int {
	return cmp.Or(c.Steps+c.Epochs*stepsPerEpoch, c.EarlyStopping.MaxSteps)
}

// Stages returns the number of pipeline stages.
func (c *Config) Stages() int { return max(c.Pipeline.Stages.Count, len(c.Pipeline.Stages.Starts)+1) }

// IPUs returns the number that a replica spans: as given, or the power of two that holds the pipeline.
func (c *Config) IPUs() int {
	used := c.Stages()
	if mapping := c.Pipeline.DeviceMapping; len(mapping) > 0 {
		used = slices.Max(mapping) + 1
	}
	return cmp.Or(c.IPUsPerReplica, 1<<bits.Len(uint(used-1)))
}
