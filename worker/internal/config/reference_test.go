package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/worker/internal/yamltree"
)

// reference returns the keys in the tables of docs/config.md, each with its default if that is
// written as code. In a cell of several keys, one that starts with a dot has the parent of the first.
func reference(t *testing.T) map[string]string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (?:`(.+?)`|.+?) \\| .+ \\|$").FindAllStringSubmatch(string(page), -1) {
		keys := strings.Split(row[1], "`, `")
		for _, key := range keys {
			if strings.HasPrefix(key, ".") {
				key = keys[0][:strings.LastIndex(keys[0], ".")] + key
			}
			documented[key] = row[2]
		}
	}
	return documented
}

func TestReferenceListsEveryKey(t *testing.T) {
	documented := reference(t)
	for _, key := range yamltree.Keys(reflect.TypeFor[Config]()) {
		// The optimizer of embedding tables has the keys of the other, and is documented as one.
		if rest, ok := strings.CutPrefix(key, "embedding.optimizer."); ok && rest != "type" {
			continue
		}
		if _, ok := documented[key]; !ok {
			t.Errorf("docs/config.md lacks %s", key)
		}
		delete(documented, key)
	}
	for key := range documented {
		t.Errorf("docs/config.md has %s, which is not a key", key)
	}
}

// Setting a key to its documented default must leave the resolved config as it is.
func TestReferenceHasTheDefaults(t *testing.T) {
	documented := reference(t)
	for _, file := range []string{"", "{model: {type: gpt2}, data: {train: text}}"} {
		plain := record(t, load(t, source(file), Training))
		resolved, _ := yamltree.ParseFile("resolved", plain)
		given, _ := yamltree.ParseFile("given", []byte(file))
		for _, key := range resolved.Leaves() {
			if given.Get(key) != nil || slices.Contains([]string{"global_batch", "replication_factor"}, key) {
				continue
			}
			set := key + "=" + documented[key]
			// The default test set goes with the default training set.
			if key == "data.train" {
				if documented[key] != resolved.Get(key).Text() {
					t.Errorf("docs/config.md has %s", set)
				}
			} else if got := record(t, load(t, source(file, set), Training)); documented[key] == "" || string(got) != string(plain) {
				t.Errorf("docs/config.md has %s, but the default is %s", set, resolved.Get(key))
			}
		}
	}
}
