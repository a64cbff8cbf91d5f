package config

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/textfile"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// MaxFileBytes is the size of the largest config file.
const MaxFileBytes = 256 << 10

// setFlag starts the origin of a value from the command line.
const setFlag = "--set "

// Mode is the name of the section that applies.
type Mode string

// The modes.
const (
	Training  Mode = "training"
	Inference Mode = "inference"
)

// Source is all that a config is made from. It marshals to JSON.
type Source struct {
	File string // as the user named it; empty for the default config
	Text []byte
	// Recorded marks a run's own config.yaml, whose replica count gives way to --num-replicas.
	Recorded bool
	// Previous is the config.yaml of a run that is resumed with another file.
	Previous []byte
	// inferring is set while a config is loaded for inference, and not only checked for it.
	inferring bool
	Sets      []string
	// WorkDir and Home are where relative paths and ~ lead on the user's machine.
	WorkDir, Home string
	// Custom says that the running program brings the model and the data.
	Custom bool

	// Launch flags; zero if not given.
	Instances, Replicas, IPUsPerReplica int
	InstancesSource, CacheDir           string
}

// NewSource reads a config file, or with an empty name starts from the default config.
func NewSource(file string, sets []string) (Source, error) {
	s := Source{File: file, Sets: sets}
	s.Home, _ = os.UserHomeDir() // Without one, ~ is an ordinary name.
	var err error
	if s.WorkDir, err = os.Getwd(); err == nil && file != "" {
		s.Text, err = textfile.Read(file, MaxFileBytes)
	}
	return s, err
}

// Abs returns the absolute form of a path from the command line.
func (s Source) Abs(path string) string { return s.resolve(s.WorkDir, path) }

func (s Source) resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && s.Home != "" {
		return filepath.Join(s.Home, rest)
	}
	if path == "" || filepath.IsAbs(path) || data.IsBuiltin(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// tree merges the layers of the source for one mode.
func (s Source) tree(mode Mode) (*yamltree.Node, error) {
	tree, err := yamltree.ParseFile(s.File, s.Text)
	if err != nil {
		return nil, err
	}
	sections := map[Mode]*yamltree.Node{Training: tree.Take(string(Training)), Inference: tree.Take(string(Inference))}
	if s.Recorded {
		dropUnsetTimeout(tree)
	}
	if s.Recorded && (mode == Inference || s.Replicas != 0) {
		tree.Take("replication_factor")
	}
	if section := sections[mode]; s.Recorded && s.inferring && mode == Inference && (section == nil || section.Get("dump") == nil) {
		tree.Take("dump") // Inference would write over the files of the training steps.
	}
	if section := sections[mode]; section != nil {
		if !section.IsMap() {
			return nil, fault.Inputf("%s: %s must be a section of indented keys", section.Origin, mode)
		}
		clearAlternatives(tree, section)
		tree.Merge(section)
	}
	s.resolvePaths(tree, filepath.Dir(s.Abs(s.File)))
	for _, set := range s.Sets {
		if err := s.applySet(tree, set, mode); err != nil {
			return nil, err
		}
	}
	if s.Previous != nil {
		return tree, s.inherit(tree)
	}
	return tree, nil
}

// inherit keeps a resumed run's batch and rows, unless the config names others: today's defaults may not be those that it had.
func (s Source) inherit(tree *yamltree.Node) error {
	previous, err := yamltree.ParseFile("the run's config.yaml", s.Previous)
	if err != nil {
		return err
	}
	if batch := previous.Get("global_batch"); batch != nil && tree.Get("global_batch") == nil && tree.Get("micro_batch") == nil {
		tree.Put("global_batch", batch)
		if n := cmp.Or(tree.Get("gradient_accumulation"), previous.Get("gradient_accumulation")); n != nil {
			tree.Put("gradient_accumulation", n)
		}
	}
	switch held := previous.Get("data.validation"); {
	case tree.Get("data.validation") != nil:
	case held != nil:
		tree.Put("data.validation", held)
	case tree.Get("steps") == nil && tree.Get("epochs") == nil:
		steps, err := yamltree.ParseValue("the default", strconv.Itoa(defaultSteps))
		tree.Put("steps", steps)
		return err
	}
	return nil
}

func (s Source) applySet(tree *yamltree.Node, set string, mode Mode) error {
	origin := setFlag + set
	key, text, ok := strings.Cut(set, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return fault.Inputf("%s: expected KEY=VALUE, such as optimizer.lr=0.01", origin)
	}
	if section, rest, ok := strings.Cut(key, "."); Mode(section) == Training || Mode(section) == Inference {
		if !ok {
			return fault.Inputf("%s: set one key of that section at a time, as in %s.micro_batch=64", origin, section)
		}
		if key = rest; Mode(section) != mode {
			return nil
		}
	}
	value, err := yamltree.ParseValue(origin, text)
	if err != nil {
		return err
	}
	layer := yamltree.NewMap()
	layer.Put(key, value)
	s.resolvePaths(layer, s.WorkDir)
	clearAlternatives(tree, layer)
	tree.Put(key, value)
	return nil
}

// clearAlternatives removes from tree the other way of saying what layer says.
func clearAlternatives(tree, layer *yamltree.Node) {
	for key, alternative := range map[string]string{
		"global_batch": "micro_batch", "micro_batch": "global_batch", "steps": "epochs", "epochs": "steps",
	} {
		if layer.Get(key) != nil {
			tree.Take(alternative)
		}
	}
	if layer.Get("steps") != nil || layer.Get("epochs") != nil {
		tree.Take("early_stopping.patience")
		tree.Take("early_stopping.max_steps")
	}
}

func (s Source) resolvePaths(tree *yamltree.Node, dir string) {
	for _, key := range []string{"data.train", "data.test", "model.init", "model.file", "executable_cache_dir", "dump.path", "embedding.disk_dir"} {
		if n := tree.Get(key); n != nil && n.Text() != "" {
			n.SetText(s.resolve(dir, n.Text()))
		}
	}
	if n := tree.Get("data.validation"); n != nil {
		if _, isShare := data.ValidationShare(n.Text()); !isShare {
			n.SetText(s.resolve(dir, n.Text()))
		}
	}
}
