package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// unsetTimeout is what the first release recorded for an op_timeout that was not given.
const unsetTimeout = "30m0s"

func dropUnsetTimeout(recorded *yamltree.Node) {
	if n := recorded.Get("op_timeout"); n != nil && n.Text() == unsetTimeout {
		recorded.Take("op_timeout")
	}
}

// Record returns a run's config.yaml: a training config that repeats the run from
// any directory. It gives the global batch alone, which then holds for another replica count.
func (c *Config) Record() ([]byte, error) {
	tree, err := yamltree.Encode(c)
	if err != nil {
		return nil, err
	}
	for _, key := range append(unread(tree, c.Model.Type), "micro_batch") {
		tree.Take(key)
	}
	c.orderTables(tree)
	// A share is no string, and a 0 that is left out would come back as another default.
	for _, key := range []string{"data.validation", "model.dropout", "early_stopping.averaging"} {
		text := "0"
		if n := tree.Get(key); n != nil {
			text = n.Text()
		}
		if _, isNumber := data.ValidationShare(text); isNumber && c.Validates() {
			n, _ := yamltree.ParseValue(key, text)
			tree.Put(key, n)
		}
	}
	if timeout := tree.Get("op_timeout"); !c.Given("op_timeout") {
		tree.Take("op_timeout")
	} else if timeout.Text() == unsetTimeout {
		timeout.SetText("30m")
	}
	inference := c.inference.Clone()
	for _, key := range []string{"replication_factor", "global_batch", "micro_batch", "dump"} {
		if inference.Get(key) == nil {
			inference.Take(key) // an explicit null
		}
	}
	if len(inference.Leaves()) > 0 {
		tree.Put(string(Inference), inference)
	}
	return tree.Marshal()
}

// Changes compares the Record of a saved run with that of the run that is to continue it.
// It describes each key that differs, and refuses those that would make it another run.
func Changes(saved, now []byte) ([]string, error) {
	before, err := yamltree.ParseFile("the checkpoint's config", saved)
	if err != nil {
		return nil, err
	}
	after, err := yamltree.ParseFile("config.yaml", now)
	if err != nil {
		return nil, err
	}
	dropUnsetTimeout(before)
	var changes []string
	conflicts := tableConflicts(before, after)
	for _, key := range before.Diff(after).Leaves() {
		text := fmt.Sprintf("%s was %s and is now %s", key, before.Get(key), after.Get(key))
		if key == "data.task" && before.Get(key) == nil { // The first release recorded none for gpt2.
			continue
		}
		if definesRun(key) {
			conflicts = append(conflicts, text)
		} else {
			changes = append(changes, text)
		}
	}
	if len(conflicts) > 0 {
		return nil, fault.Inputf("%s", strings.Join(conflicts, "; "))
	}
	return changes, nil
}

// definesRun reports whether a key shapes the saved tensors, or the meaning of a step as a position in the data.
func definesRun(key string) bool {
	if strings.HasPrefix(key, "model.tables.") {
		return definesTable(key)
	}
	if strings.HasPrefix(key, "model.") {
		return key != "model.init" && key != "model.dropout"
	}
	return slices.Contains([]string{
		"optimizer.type", "optimizer.velocity_scaling", "optimizer.combined_accumulator", "precision", "global_batch", "random_seed", "data.shuffle",
		"data.ignore", "data.categorical", "data.normalize", "early_stopping.every_steps", "early_stopping.averaging",
	}, key)
}
