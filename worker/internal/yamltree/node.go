package yamltree

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Node is a mapping, a list or a scalar. Aliases are already expanded.
type Node struct {
	// Origin is "FILE:LINE" or a flag. In a mapping, it is the line of the key.
	Origin string
	// Key is the node's name in its parent, if that is a mapping.
	Key string

	kind       yaml.Kind
	tag, value string // of a scalar
	children   []*Node
}

// NewMap returns an empty mapping.
func NewMap() *Node { return &Node{kind: yaml.MappingNode} }

// Text returns a scalar as it was written, without quotes, and "" for any other node.
func (n *Node) Text() string { return n.value }

// SetText makes n the string s.
func (n *Node) SetText(s string) {
	n.kind, n.tag, n.value, n.children = yaml.ScalarNode, "!!str", s, nil
}

func (n *Node) isNull() bool { return n.tag == "!!null" }

// IsMap reports whether n is a mapping.
func (n *Node) IsMap() bool { return n.kind == yaml.MappingNode }

func (n *Node) index(key string) int {
	if n == nil || !n.IsMap() {
		return -1
	}
	return slices.IndexFunc(n.children, func(c *Node) bool { return c.Key == key })
}

// Get returns the value at a dotted path, or nil if there is none or it is null.
func (n *Node) Get(path string) *Node {
	for key := range strings.SplitSeq(path, ".") {
		i := n.index(key)
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	if n.isNull() {
		return nil
	}
	return n
}

// Locate returns the origin of the value at a dotted path, in which numbers index
// lists, or else of the nearest value that encloses it; "" if there is none.
func (n *Node) Locate(path string) (origin string) {
	for key := range strings.SplitSeq(path, ".") {
		i := n.index(key)
		if item, err := strconv.Atoi(key); err == nil && n.kind == yaml.SequenceNode {
			i = item
		}
		if i < 0 || i >= len(n.children) {
			break
		}
		n = n.children[i]
		origin = n.Origin
	}
	return origin
}

// Put replaces the value at a dotted path, making the mappings on the way.
func (n *Node) Put(path string, value *Node) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		n.put(key, value)
		return
	}
	child := n.Get(key)
	if child == nil || !child.IsMap() {
		child = &Node{kind: yaml.MappingNode, Origin: value.Origin}
		n.put(key, child)
	}
	child.Put(rest, value)
}

func (n *Node) put(key string, value *Node) {
	value.Key = key
	if i := n.index(key); i >= 0 {
		n.children[i] = value
		return
	}
	n.children = append(n.children, value)
}

// Take removes the value at a dotted path and returns what Get would have.
func (n *Node) Take(path string) *Node {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		return n.Get(key).Take(rest)
	}
	value := n.Get(key)
	if i := n.index(key); i >= 0 {
		n.children = slices.Delete(n.children, i, i+1)
	}
	return value
}

// Children returns a mapping's values or a list's items, in order.
func (n *Node) Children() []*Node { return n.children }

// Clone returns a copy that shares nothing with n.
func (n *Node) Clone() *Node {
	c := *n
	c.children = make([]*Node, len(n.children))
	for i, child := range n.children {
		c.children[i] = child.Clone()
	}
	return &c
}

// Merge lays the mapping top over n. Mappings merge key by key; any other value replaces.
func (n *Node) Merge(top *Node) {
	for _, value := range top.children {
		if i := n.index(value.Key); i >= 0 && n.children[i].IsMap() && value.IsMap() {
			n.children[i].Merge(value)
		} else {
			n.put(value.Key, value.Clone())
		}
	}
}

// Diff returns the mapping that, merged over n, gives other. A key that other lacks is null in it.
func (n *Node) Diff(other *Node) *Node {
	diff := NewMap()
	for _, value := range other.children {
		i := n.index(value.Key)
		switch {
		case i >= 0 && n.children[i].String() == value.String():
		case i >= 0 && n.children[i].IsMap() && value.IsMap():
			diff.put(value.Key, n.children[i].Diff(value))
		default:
			diff.put(value.Key, value.Clone())
		}
	}
	for _, value := range n.children {
		if other.index(value.Key) < 0 {
			diff.put(value.Key, &Node{kind: yaml.ScalarNode, tag: "!!null", value: "null"})
		}
	}
	return diff
}

// Leaves returns the dotted paths of everything in n that is not a mapping.
func (n *Node) Leaves() []string {
	var paths []string
	for _, child := range n.children {
		if !child.IsMap() {
			paths = append(paths, child.Key)
			continue
		}
		for _, path := range child.Leaves() {
			paths = append(paths, child.Key+"."+path)
		}
	}
	return paths
}

// String returns n on one line, for messages.
func (n *Node) String() string {
	if n == nil {
		return "unset"
	}
	if n.kind == yaml.ScalarNode {
		return n.value
	}
	parts := make([]string, len(n.children))
	for i, child := range n.children {
		parts[i] = child.String()
		if n.IsMap() {
			parts[i] = child.Key + ": " + parts[i]
		}
	}
	if n.IsMap() {
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

// Marshal returns n as a YAML document.
func (n *Node) Marshal() ([]byte, error) {
	return yaml.Dump(n.yaml(true), yaml.WithIndent(2), yaml.WithLineWidth(-1))
}

// yaml converts n for the library. Without its null keys, it decodes as if they had not been written.
func (n *Node) yaml(keepNull bool) *yaml.Node {
	out := &yaml.Node{Kind: n.kind, Tag: n.tag, Value: n.value}
	if n.kind == yaml.SequenceNode {
		out.Style = yaml.FlowStyle
	}
	for _, child := range n.children {
		if n.IsMap() {
			if child.isNull() && !keepNull {
				continue
			}
			out.Content = append(out.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: child.Key})
		}
		out.Content = append(out.Content, child.yaml(keepNull))
	}
	return out
}
