package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// Load makes the config of one mode. A mistyped key in the other mode's section is an error too.
// Errors say where the value came from, and are of kind fault.Input.
func Load(s Source, mode Mode) (*Config, error) {
	s.inferring = mode == Inference
	training, err := decode(s, Training)
	if err != nil {
		return nil, err
	}
	inference, err := decode(s, Inference)
	if err != nil {
		return nil, err
	}
	c := inference
	if mode == Training {
		c, training.inference = training, training.given.Diff(inference.given)
	}
	for _, step := range []func() error{
		c.checkRanges, c.checkModel, c.resolveLength,
		func() error { return c.resolveLaunch(s) },
		func() error { return c.Explain(c.Validate()) },
		func() error { return c.Explain(c.Optimizer.Validate()) },
		c.checkRecommender,
		func() error { return c.resolveBatch(s, mode) },
	} {
		if err := step(); err != nil {
			return nil, fault.Mark(fault.Input, err)
		}
	}
	return c, nil
}

func decode(s Source, mode Mode) (*Config, error) {
	tree, err := s.tree(mode)
	if err != nil {
		return nil, err
	}
	modelType, err := chooseModel(tree, s.Custom)
	if err != nil {
		return nil, err
	}
	c := defaults(modelType)
	c.given, c.flags = tree, map[string]string{}
	return c, tree.Decode(c, yamltree.Hints{
		Sections: []string{string(Training), string(Inference)},
		Synonyms: map[string]string{
			"learning_rate": "optimizer.lr", "batch_size": "global_batch", "batch": "global_batch", "seed": "random_seed",
			"max_steps": "steps", "num_steps": "steps", "max_epochs": "epochs", "num_epochs": "epochs", "device_iterations": "batches_per_step",
		},
	})
}

func chooseModel(tree *yamltree.Node, custom bool) (string, error) {
	valid := []string{MLP, GPT2, Recommender, ONNX}
	if custom {
		valid = []string{Custom}
	}
	switch n := tree.Get("model.type"); {
	case n == nil:
		return valid[0], nil
	case slices.Contains(valid, n.Text()):
		return n.Text(), nil
	case custom:
		return "", fault.Inputf("%s: model.type is %q, but this program brings its own model; remove the key", n.Origin, n)
	case n.Text() == Custom:
		return "", fault.Inputf("%s: model.type is custom: only the program that defines that model can run it", n.Origin)
	default:
		return "", fault.Inputf("%s: model.type: %w", n.Origin, suggest.OneOf(n.String(), valid))
	}
}

// Explain puts the file and line, or the flag, before an error whose text starts
// with a key, and makes it an input error. It passes other errors on unchanged.
func (c *Config) Explain(err error) error {
	if err == nil {
		return nil
	}
	if keyErr, ok := errors.AsType[*optimizer.KeyError](err); ok {
		err = fmt.Errorf("optimizer.%w", keyErr)
	}
	key, _, _ := strings.Cut(err.Error(), " ")
	key = strings.TrimSuffix(key, ":")
	if origin := cmp.Or(c.flags[key], c.given.Locate(key)); origin != "" {
		return fault.Inputf("%s: %w", origin, err)
	}
	return err
}

// errorf returns an input error whose text starts with a key.
func (c *Config) errorf(format string, args ...any) error {
	return c.Explain(fault.Inputf(format, args...))
}

// Given reports whether a key has a value other than by default.
func (c *Config) Given(key string) bool { return c.given.Get(key) != nil }

// Origin says where a key's value came from.
func (c *Config) Origin(key string) string {
	if n := c.given.Get(key); n != nil {
		return n.Origin
	}
	return "the default"
}

// SetForTraining returns the --set flags that an inference does not read.
func (c *Config) SetForTraining() (flags []string) {
	for _, key := range c.given.Leaves() {
		section, _, _ := strings.Cut(key, ".")
		unread := key == "model.init" || key == "model.dropout" || key == "model.frozen" || key != "data.header" && key != "data.tokens" && slices.Contains([]string{
			"data", "early_stopping", "optimizer", "shard_optimizer", "steps", "epochs", "checkpoint", "evaluation", "prefetch", "stochastic_rounding",
		}, section)
		if origin := c.Origin(key); unread && strings.HasPrefix(origin, setFlag) && !slices.Contains(flags, origin) {
			flags = append(flags, origin)
		}
	}
	return flags
}

// checkRanges bounds the trainer's own numbers, so that no product of them overflows.
func (c *Config) checkRanges() error {
	type bound struct {
		key              string
		value, low, high int
	}
	const mostSteps, mostSamples, widest = 1<<31 - 1, 1 << 24, 1 << 20
	bounds := []bound{
		{"steps", c.Steps, 1, mostSteps}, {"epochs", c.Epochs, 1, 1 << 24},
		{"global_batch", c.GlobalBatch, 1, mostSamples}, {"micro_batch", c.MicroBatch, 1, mostSamples},
		{"replication_factor", c.ReplicationFactor, 1, 1 << 16},
		{"checkpoint.every_steps", c.Checkpoint.EverySteps, 0, mostSteps}, {"checkpoint.keep", c.Checkpoint.Keep, 1, mostSteps},
		{"evaluation.every_steps", c.Evaluation.EverySteps, 0, mostSteps},
		{"early_stopping.every_steps", c.EarlyStopping.EverySteps, 1, mostSteps}, {"early_stopping.patience", c.EarlyStopping.Patience, 1, mostSteps},
		{"early_stopping.max_steps", c.EarlyStopping.MaxSteps, 1, mostSteps}, {"model.vocabulary", c.Model.Vocabulary, 1, data.MaxVocabulary},
		{"model.layers", c.Model.Layers, 1, 1024}, {"model.width", c.Model.Width, 1, widest},
		{"model.heads", c.Model.Heads, 1, widest}, {"model.context", c.Model.Context, 1, widest},
	}
	for _, width := range c.Model.Hidden {
		bounds = append(bounds, bound{"model.hidden", width, 1, widest})
	}
	for _, b := range bounds {
		if c.Given(b.key) && (b.value < b.low || b.value > b.high) {
			return c.errorf("%s: %d must be from %d to %d", b.key, b.value, b.low, b.high)
		}
	}
	if c.Model.Dropout < 0 || c.Model.Dropout >= 1 {
		return c.errorf("model.dropout: %v must be at least 0 and below 1", c.Model.Dropout)
	}
	if a := c.EarlyStopping.Averaging; a < 0 || a >= 1 {
		return c.errorf("early_stopping.averaging: %v must be at least 0 and below 1", a)
	}
	return c.checkZeros()
}

// checkZeros refuses a 0 where the Go API reads it as the default, which is not what someone who types one means.
func (c *Config) checkZeros() error {
	for _, option := range []struct {
		key    string
		isZero bool
	}{
		{"optimizer.velocity_scaling", c.Optimizer.VelocityScaling == 0},
		{"optimizer.schedule.gamma", c.Optimizer.Schedule.Gamma == 0},
		{"embedding.optimizer.schedule.gamma", c.Embedding.Optimizer.Schedule.Gamma == 0},
		{"embedding.device_rows", c.Embedding.DeviceRows == 0},
		{"embedding.host_rows", c.Embedding.HostRows == 0},
		{"embedding.evict_every_steps", c.Embedding.EvictEverySteps == 0},
	} {
		if option.isZero && c.hasNumber(option.key) {
			return c.errorf("%s is 0, but must be above 0", option.key)
		}
	}
	return nil
}

// hasNumber reports whether the user gave a key a number.
func (c *Config) hasNumber(key string) bool {
	n := c.given.Get(key)
	return n != nil && strings.ContainsAny(n.Text(), "0123456789")
}

// keysOf returns the keys of the model and data sections that a type of model reads.
func keysOf(modelType string) []string {
	all := []string{"model.type", "model.init", "data.shuffle"}
	switch modelType {
	case MLP:
		return append(all, "model.hidden", "model.dropout", "data.train", "data.test", "data.validation",
			"data.label", "data.ignore", "data.categorical", "data.header", "data.normalize", "data.task")
	case Recommender:
		return append(all, "model.hidden", "model.dropout", "model.tables",
			"data.train", "data.test", "data.label", "data.normalize", "data.numeric", "data.time", "data.generate")
	case ONNX:
		return append(all, "model.file", "model.frozen", "model.context", "data.train", "data.test", "data.validation",
			"data.label", "data.ignore", "data.categorical", "data.header", "data.normalize", "data.task", "data.tokens")
	case GPT2:
		return append(all, "model.layers", "model.width", "model.heads", "model.context", "model.vocabulary", "model.dropout",
			"data.train", "data.test", "data.validation", "data.task", "data.tokens")
	}
	return all
}

// unread returns the keys of the model and data sections of tree that the model does not read.
func unread(tree *yamltree.Node, modelType string) (keys []string) {
	for _, leaf := range tree.Leaves() {
		parts := strings.SplitN(leaf, ".", 3)
		if len(parts) < 2 || parts[0] != "model" && parts[0] != "data" || tree.Get(leaf) == nil {
			continue
		}
		if key := parts[0] + "." + parts[1]; !slices.Contains(keysOf(modelType), key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (c *Config) checkModel() error {
	m := c.Model
	if keys := unread(c.given, m.Type); len(keys) > 0 {
		return c.errorf("%s does not apply to model.type %s", keys[0], m.Type)
	}
	switch {
	case m.Type == Custom, c.Data.Generate != nil:
		return nil
	case m.Type == ONNX && m.File == "":
		return c.errorf("model.type onnx needs a file in model.file")
	case (m.Type == MLP || m.Type == ONNX) && c.Data.Train == "":
		c.Data.Train, c.Data.Test = data.DigitsTrain, cmp.Or(c.Data.Test, data.DigitsTest)
	case c.Data.Train == "":
		return c.errorf("model.type %s needs a file in data.train", m.Type)
	case m.Type == GPT2 && m.Width%m.Heads != 0:
		return c.errorf("model.heads: %d must divide model.width, which is %d", m.Heads, m.Width)
	}
	if c.Evaluation.EverySteps > 0 && c.Data.Test == "" {
		return c.errorf("evaluation.every_steps needs a file in data.test")
	}
	return c.Explain(c.Data.Check(m.Type == GPT2 || m.Type == ONNX && c.Data.Task == data.NextToken))
}
