package options

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/atomicfile"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/internal/textfile"
)

// A file of launch flags is a YAML map from a flag's name to its value, or to a
// list of values for a flag that repeats. The key "format" gives its version.
const (
	fileFormat  = "1"
	maxFileSize = 1 << 20
)

func importFile(path string) ([]Setting, error) {
	content, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("--import-config: %w", err)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: expected lines such as \"num-instances: 4\"; --export-config writes a sample", path)
	}
	var settings []Setting
	table := All()
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		origin := fmt.Sprintf("%s:%d: %s", path, pair[0].Line, pair[0].Value)
		f, values, err := readEntry(table, pair[0].Value, pair[1])
		if err == nil && f != nil && !f.repeats && slices.ContainsFunc(settings, func(s Setting) bool { return s.Flag == f }) {
			err = errors.New("it is given twice")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
		for _, value := range values {
			if f.isPath && value != "" && !filepath.IsAbs(value) {
				value = filepath.Join(filepath.Dir(path), value)
			}
			settings = append(settings, Setting{f, value, origin})
		}
	}
	return settings, nil
}

// readEntry returns a key's flag and values, or neither for the format.
func readEntry(table Table, key string, node *yaml.Node) (*Flag, []string, error) {
	if key == "format" {
		if node.Value != fileFormat {
			return nil, nil, fmt.Errorf("this release reads format %s, not %q", fileFormat, node.Value)
		}
		return nil, nil, nil
	}
	f := table.Find(strings.TrimLeft(key, "-"))
	switch {
	case key == "model":
		return nil, nil, errors.New("this is a training config, which goes in train --config")
	case f == nil:
		return nil, nil, errors.New("no such launch flag" + suggest.Hint(key, table.Names()))
	case f.perRun:
		return nil, nil, errors.New("this flag belongs on the command line")
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && f.repeats {
		items = node.Content
	}
	var values []string
	for _, item := range items {
		if item.Kind != yaml.ScalarNode || item.ShortTag() == "!!null" {
			return nil, nil, errors.New("expected one value")
		}
		values = append(values, item.Value)
	}
	return f, values, nil
}

// merge drops the imported settings that the command line replaces.
func merge(imported, given []Setting) []Setting {
	topic := func(s Setting) string {
		switch s.Flag.Name {
		case "hostfile", "rank-table":
			return "host"
		case "nproc-per-node":
			return "num-instances"
		}
		return s.Flag.Name
	}
	imported = slices.DeleteFunc(imported, func(old Setting) bool {
		return slices.ContainsFunc(given, func(s Setting) bool { return topic(s) == topic(old) })
	})
	return append(imported, given...)
}

// Export writes the flags to ExportPath, in the form that --import-config reads.
func (l *Launch) Export() error {
	if _, err := os.Lstat(l.ExportPath); err == nil && !l.overwrite {
		return fault.Inputf("--export-config: %s exists; add --overwrite-config to replace it", l.ExportPath)
	}
	scalar := func(value string) *yaml.Node {
		node := &yaml.Node{Kind: yaml.ScalarNode, Value: value}
		if node.ShortTag() == "!!null" {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node
	}
	file := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("format"), scalar(fileFormat)}}
	nodes := map[string]*yaml.Node{}
	for _, s := range l.settings {
		if s.Flag.perRun {
			continue
		}
		value, err := s.exportable()
		if err != nil {
			return fault.Inputf("--export-config: %w", err)
		}
		node := nodes[s.Flag.Name]
		if node == nil {
			node = &yaml.Node{Kind: yaml.SequenceNode}
			nodes[s.Flag.Name] = node
			file.Content = append(file.Content, scalar(s.Flag.Name), node)
		}
		if s.Flag.repeats {
			node.Content = append(node.Content, scalar(value))
		} else {
			*node = *scalar(value)
		}
	}
	err := atomicfile.Write(l.ExportPath, func(w io.Writer) error {
		encoder := yaml.NewEncoder(w)
		return errors.Join(encoder.Encode(file), encoder.Close())
	})
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // its path is that of a temporary file
	}
	if err != nil {
		return fault.Inputf("--export-config: %s: %w", l.ExportPath, err)
	}
	return nil
}

func (s Setting) exportable() (string, error) {
	switch {
	case s.Flag.isPath:
		return filepath.Abs(s.Value)
	case s.Flag.Name == "nats-url" && strings.Contains(s.Value, "@"):
		return "", errors.New("--nats-url holds a password or token; put it in " + natsURLVariable + " instead")
	}
	return s.Value, nil
}
