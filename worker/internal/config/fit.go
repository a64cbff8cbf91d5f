package config

import (
	"cmp"
	"math"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/replica/optimizer"
	"github.com/polaunch/polaunch/worker/internal/data"
)

// The defaults in this file depend on the data, so [Load] leaves them open. config.yaml records what they came to.

const (
	defaultBatch = 128
	defaultSteps = 1000
	// A table with fewer rows has none to spare for validation.
	leastToHoldOut = 50
	fewRows        = 2000
)

// FitSchema takes the task and the vocabulary from the schema, and decides whether rows of the training file are held out.
func (c *Config) FitSchema(s data.Schema, rows int) {
	switch {
	case s.Context > 0:
		if c.Data.Task = data.NextToken; s.TokenIDs && c.Model.Type == GPT2 {
			c.Model.Vocabulary = s.Vocabulary
		}
	case s.Regression:
		c.Data.Task = data.Regression
	default:
		c.Data.Task = data.Classification
	}
	if c.StopsEarly() && c.Data.Validation == "" {
		if rows < leastToHoldOut && !c.Given("early_stopping") {
			c.Steps = defaultSteps
		} else {
			c.Data.Validation = "0.1"
		}
	}
}

// Validates reports whether the run has validation data, and so keeps its best weights.
func (c *Config) Validates() bool {
	share, isShare := data.ValidationShare(c.Data.Validation)
	return !isShare || share > 0
}

// StopsEarly reports whether the validation data decides the length of the run.
func (c *Config) StopsEarly() bool { return c.Steps+c.Epochs == 0 }

// FitRows completes the config for the number of samples that are trained on.
func (c *Config) FitRows(rows int) {
	if !c.Given("global_batch") && !c.Given("micro_batch") {
		c.chooseBatch(min(defaultBatch, rows/4))
		if c.Data.Task == data.NextToken && !c.Given("gradient_accumulation") && c.AccumulationReduction == "mean" {
			c.accumulate()
		}
	}
	if !c.Validates() {
		return
	}
	epoch, e := max(1, rows/c.GlobalBatch), &c.EarlyStopping
	e.EverySteps = cmp.Or(e.EverySteps, max(10, epoch/4))
	if c.StopsEarly() {
		e.Patience, e.MaxSteps = cmp.Or(e.Patience, 30), cmp.Or(e.MaxSteps, max(20_000, min(200*epoch, 200_000), 3*epoch))
	}
	if c.Model.Type == MLP {
		c.regularize(rows)
	}
}

// regularize gives an mlp that is validated the defaults that suit real tables. A few rows
// are best served by one wide layer under heavy dropout, and the weight decay fades as rows are added.
func (c *Config) regularize(rows int) {
	hidden, dropout := Sizes{256, 128}, 0.1
	if rows < fewRows {
		hidden, dropout = Sizes{512}, 0.5
	}
	if !c.Given("early_stopping.averaging") {
		c.EarlyStopping.Averaging = 0.8
	}
	if c.Model.Init != "" { // The weights have a shape already, and should move gently.
		return
	}
	if !c.Given("model.hidden") {
		if c.Model.Hidden = hidden; !c.Given("model.dropout") {
			c.Model.Dropout = dropout
		}
	}
	if o := &c.Optimizer; o.Type == optimizer.AdamW {
		o.LR = cmp.Or(o.LR, new(0.003))
		o.WeightDecay = cmp.Or(o.WeightDecay, new(math.Ceil(min(1, 500/float64(rows))*1000)/1000))
	}
}

// accumulate cuts a replica's part of the batch into micro batches whose activations fit the device.
func (c *Config) accumulate() {
	const most = 8
	size := most
	for c.MicroBatch%size != 0 {
		size--
	}
	c.MicroBatch, c.GradientAccumulation = size, c.GradientAccumulation*c.MicroBatch/size
}

// chooseBatch takes the multiple of the replicas' micro batches that is nearest to a size.
func (c *Config) chooseBatch(size int) {
	parts := c.GradientAccumulation * c.ReplicationFactor
	c.MicroBatch = max(1, (size+parts/2)/parts)
	c.GlobalBatch = c.MicroBatch * parts
}

func (c *Config) resolveLength() error {
	if c.Steps > 0 && c.Epochs > 0 {
		return fault.Inputf("steps (%s) and epochs (%s) both set the length of the run; give one", c.Origin("steps"), c.Origin("epochs"))
	}
	ownTable := c.Model.Type == MLP && !data.IsBuiltin(c.Data.Train) && c.Data.Validation == ""
	if c.StopsEarly() && !ownTable && !c.Validates() {
		c.Steps = defaultSteps
	}
	for _, key := range []string{"every_steps", "averaging", "patience", "max_steps"} {
		switch {
		case !c.Given("early_stopping."+key) || c.StopsEarly():
		case !c.Validates():
			return c.errorf("early_stopping.%s needs data.validation", key)
		case key == "patience" || key == "max_steps":
			return c.errorf("early_stopping.%s does not apply to a run whose length steps or epochs gives", key)
		}
	}
	return nil
}
