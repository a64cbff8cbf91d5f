package data

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/synced"
)

// labelWords returns what the labels are called where the features are called word.
func labelWords(word string) []string {
	switch word {
	case "x", "X":
		return []string{"y", "Y", "labels"}
	case "images", "features", "inputs":
		return []string{"labels", "targets", "y"}
	}
	return nil
}

// labelNames returns the names that go with a name of features, the likeliest first:
// train-images-idx3-ubyte gives train-labels-idx1-ubyte, and X_test gives y_test.
func labelNames(name string) []string {
	var names []string
	for start := 0; start < len(name); start++ {
		length := strings.IndexFunc(name[start:]+".", func(r rune) bool { return !unicode.IsLetter(r) })
		rest := strings.NewReplacer("idx2", "idx1", "idx3", "idx1", "idx4", "idx1").Replace(name[start+length:])
		for _, word := range labelWords(name[start : start+length]) {
			names = append(names, name[:start]+word+rest)
		}
		start += length
	}
	return names
}

// namesFeatures reports whether a file's name says that it holds features alone.
func namesFeatures(path string) bool { return labelNames(filepath.Base(path)) != nil }

// labelsBeside finds the labels of a file of features, gzipped or not.
// If there are none, it says what it looked for.
func labelsBeside(path string) (string, bool) {
	dir, base := filepath.Split(path)
	names := labelNames(base)
	for _, name := range names {
		for _, name := range []string{name, strings.TrimSuffix(name, ".gz"), name + ".gz"} {
			if _, err := os.Stat(synced.Path(dir + name)); err == nil {
				return dir + name, true
			}
		}
	}
	if names == nil {
		return "of labels that goes with its name, as train-labels goes with train-images and y_train with x_train", false
	}
	return dir + names[0], false
}

// chooseArrays picks the features and the labels, if any, among the names in an archive.
func chooseArrays(names []string, src source) (x, y string, err error) {
	names = arraysFor(names, src.Role)
	if y = src.Label; y == "" && src.Schema != nil {
		y = src.Schema.Label
	}
	if !slices.Contains(names, y) {
		if src.Label != "" {
			return "", "", fault.Inputf("data.label is %q, but the arrays in %s are %q", src.Label, src.Path, names)
		}
		y = ""
	}
	if y == "" {
		y = only(names, "y", "label", "labels", "target", "targets", "arr_1")
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == y })
	if x = only(others, "x", "images", "features", "inputs", "data", "arr_0"); x == "" && len(others) == 1 {
		x = others[0]
	}
	if x == "" || y == "" && len(others) > 1 && src.Role != inference {
		return "", "", fault.Inputf("%s holds the arrays %q; name the features x and the labels y", src.Path, names)
	}
	return x, y, nil
}

// arraysFor keeps the arrays of one part of an archive like Keras's, with x_train and x_test.
func arraysFor(names []string, r role) []string {
	parts := []string{"train"}
	if r != training {
		parts = []string{"test", "val", "valid"}
	}
	for _, part := range parts {
		if kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !hasWord(name, part) }); len(kept) > 0 {
			return kept
		}
	}
	return names
}

// only returns the one name that has any of the words, or "".
func only(names []string, words ...string) string {
	found := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return hasWord(name, word) })
	})
	if len(found) != 1 {
		return ""
	}
	return found[0]
}

func hasWord(name, word string) bool {
	name = strings.ToLower(name)
	return name == word || strings.HasPrefix(name, word+"_") || strings.HasSuffix(name, "_"+word)
}
