package compare

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

const (
	aFile = "a file"
	aRun  = "a run"
	aDump = "a folder of tensors"
)

// tree is one side of a comparison.
type tree struct {
	root, kind string
	dumps      []string // safetensors files, relative to root
}

func listTree(root string) (tree, error) {
	stat, err := os.Stat(root)
	if err != nil || !stat.IsDir() {
		return tree{root: root, kind: aFile}, err
	}
	t := tree{root: root, kind: aDump}
	if record.Has(root, record.MetricsFile) {
		t.kind = aRun
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case t.kind == aRun && (name == checkpoint.Root || name == record.FinishedFolder):
			return fs.SkipDir
		case t.kind == aRun && name == record.WeightsFile:
		case strings.HasSuffix(name, ".safetensors"):
			t.dumps = append(t.dumps, name)
		}
		return nil
	})
	if err == nil && t.kind == aDump && len(t.dumps) == 0 {
		err = fmt.Errorf("%s is neither a run nor a dump: it has no %s and no safetensors file", root, record.MetricsFile)
	}
	return t, err
}

// dumpFile is a file of a dump, and the step in its path.
type dumpFile struct {
	name    string
	step    int   // math.MaxInt if the path names none
	numbers []int // all those in the path, so that replica 2 sorts before replica 10
}

// inOrder returns the files of both sides, once each, by step.
func inOrder(a, b tree) []dumpFile {
	number := regexp.MustCompile(`(step[-_]?)?(\d{1,18})`)
	names := slices.Concat(a.dumps, b.dumps)
	slices.Sort(names)
	var files []dumpFile
	for _, name := range slices.Compact(names) {
		file := dumpFile{name: name, step: math.MaxInt}
		for _, match := range number.FindAllStringSubmatch(name, -1) {
			n, _ := strconv.Atoi(match[2]) // 18 digits always fit
			if file.numbers = append(file.numbers, n); match[1] != "" {
				file.step = n
			}
		}
		files = append(files, file)
	}
	slices.SortStableFunc(files, func(x, y dumpFile) int {
		return cmp.Or(cmp.Compare(x.step, y.step), slices.Compare(x.numbers, y.numbers))
	})
	return files
}

// dumps finds the first step that differs, and in it the tensor that was computed
// earliest on any replica: a collective spreads a difference to the others' later tensors.
func dumps(a, b tree) (result, error) {
	var (
		first   *difference
		in      dumpFile
		tensors int
	)
	files := inOrder(a, b)
	for _, file := range files {
		if first != nil && file.step != in.step {
			break
		}
		found, err := compareFiles(filepath.Join(a.root, file.name), filepath.Join(b.root, file.name))
		if err != nil {
			return result{}, err
		}
		if tensors += found.tensors; found.first != nil && (first == nil || found.first.position < first.position) {
			first, in = found.first, file
		}
	}
	switch {
	case first == nil:
		return agrees("%s in %s, the same", plural.Count(tensors, "tensor"), plural.Count(len(files), "file")), nil
	case in.step == math.MaxInt:
		return differs("first differs in %s: %s", in.name, first.text), nil
	}
	return differs("first differs at step %d (counted from 0), in %s: %s", in.step, in.name, first.text), nil
}
