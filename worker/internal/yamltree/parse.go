package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"

	"github.com/polaunch/polaunch/internal/fault"
)

// Limits on a document once its aliases are expanded.
const (
	maxValues = 20000
	maxDepth  = 32
)

// ParseFile parses the text of the named file, which must hold one mapping or nothing.
func ParseFile(name string, text []byte) (*Node, error) {
	n, err := parse(text, func(line int) string { return fmt.Sprintf("%s:%d", name, max(line, 1)) })
	switch {
	case err != nil:
		return nil, err
	case n.isNull():
		return NewMap(), nil
	case !n.IsMap():
		return nil, fault.Inputf("%s: expected lines of the form \"key: value\", with a space after the colon", n.Origin)
	}
	return n, nil
}

// ParseValue parses a value from the command line.
func ParseValue(origin, text string) (*Node, error) {
	return parse([]byte(text), func(int) string { return origin })
}

// Encode returns the tree of a Go value.
func Encode(v any) (*Node, error) {
	var n yaml.Node
	if err := n.Encode(v); err != nil {
		return nil, err
	}
	return (&converter{origin: func(int) string { return "" }}).convert(&n, 0)
}

func parse(text []byte, origin func(line int) string) (*Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	root := &Node{kind: yaml.ScalarNode, tag: "!!null", Origin: origin(1)}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(err, text, origin)
		}
		n, err := (&converter{origin: origin}).convert(&document, 0)
		switch {
		case err != nil:
			return nil, err
		case n.isNull():
		case !root.isNull():
			return nil, fault.Inputf("%s: a second YAML document; remove the \"---\" above it", n.Origin)
		default:
			root = n
		}
	}
}

func syntaxError(err error, text []byte, origin func(line int) string) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fault.Inputf("%s: %w", origin(1), err)
	}
	message := load.Message
	if from := load.ContextMark.Line; from > 0 && from != load.Mark.Line {
		message += fmt.Sprintf(" (%s that starts on line %d)", load.ContextMsg, from)
	}
	if bytes.Contains(text, []byte("\n\t")) {
		message += "; indent with spaces, not tabs"
	}
	if bytes.ContainsRune(text, '\u00a0') {
		message += "; the file has no-break spaces, as text copied from a web page does: retype them"
	}
	return fault.Inputf("%s: invalid YAML: %s", origin(load.Mark.Line), message)
}

// converter expands the library's tree into ours, within the limits.
type converter struct {
	origin func(line int) string
	values int
}

func (c *converter) convert(in *yaml.Node, depth int) (*Node, error) {
	if c.values++; c.values > maxValues || depth > maxDepth {
		return nil, fault.Inputf("%s: more than %d values, or more than %d levels of nesting", c.origin(in.Line), maxValues, maxDepth)
	}
	n := &Node{kind: in.Kind, Origin: c.origin(in.Line)}
	switch in.Kind {
	case yaml.DocumentNode:
		return c.convert(in.Content[0], depth)
	case yaml.AliasNode:
		return c.convert(in.Alias, depth+1)
	case yaml.MappingNode:
		return n, c.fillMap(n, in, depth)
	case yaml.SequenceNode:
		for _, item := range in.Content {
			child, err := c.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	default:
		n.tag, n.value = in.ShortTag(), in.Value
	}
	return n, nil
}

func (c *converter) fillMap(n *Node, in *yaml.Node, depth int) error {
	var inherited []*Node
	seen := map[string]*Node{}
	for i := 0; i < len(in.Content); i += 2 {
		key := in.Content[i]
		value, err := c.convert(in.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		value.Key, value.Origin = key.Value, c.origin(key.Line)
		switch first := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.IsMap():
			inherited = append(inherited, value.children...)
		case key.ShortTag() == "!!merge" && value.kind == yaml.SequenceNode:
			for _, item := range value.children {
				inherited = append(inherited, item.children...)
			}
		case first != nil:
			return fault.Inputf("%s: %s is given twice; the first is at %s", value.Origin, key.Value, first.Origin)
		default:
			seen[key.Value] = value
			n.children = append(n.children, value)
		}
	}
	for _, value := range inherited {
		if seen[value.Key] == nil {
			seen[value.Key] = value
			n.children = append(n.children, value)
		}
	}
	return nil
}
