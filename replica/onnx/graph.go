package onnx

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// attributes yields a node's attributes in the order of their names.
func attributes(n *format.Node) iter.Seq[*format.Attribute] {
	return func(yield func(*format.Attribute) bool) {
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			if !yield(n.Attributes[name]) {
				return
			}
		}
	}
}

// allNodes lists the nodes of a graph and of the branches in it.
func allNodes(g *format.Graph) []*format.Node {
	nodes := slices.Clone(g.Nodes)
	for _, n := range g.Nodes {
		for a := range attributes(n) {
			if a.Graph != nil {
				nodes = append(nodes, allNodes(a.Graph)...)
			}
		}
	}
	return nodes
}

func allTensors(g *format.Graph) []*format.Tensor {
	tensors := slices.Clone(g.Initializers)
	for _, n := range allNodes(g) {
		for a := range attributes(n) {
			if a.Tensor != nil {
				tensors = append(tensors, a.Tensor)
			}
			if a.Graph != nil {
				tensors = append(tensors, a.Graph.Initializers...)
			}
		}
	}
	return tensors
}

func initializerNames(g *format.Graph) (names []string) {
	for _, t := range g.Initializers {
		names = append(names, t.Name)
	}
	return names
}

// locals lists the names that a branch or a loop's body defines. The exporter may use them outside too, for other tensors.
func locals(g *format.Graph) []string {
	names := initializerNames(g)
	for _, in := range g.Inputs {
		names = append(names, in.Name)
	}
	for _, n := range g.Nodes {
		names = append(names, n.Outputs...)
	}
	return names
}

// reads lists the tensors that a node needs, those that its branches use included.
func reads(n *format.Node) []string {
	names := slices.Clone(n.Inputs)
	for a := range attributes(n) {
		if a.Graph == nil {
			continue
		}
		var inside []string
		for _, inner := range a.Graph.Nodes {
			inside = append(inside, reads(inner)...)
		}
		for _, out := range a.Graph.Outputs {
			inside = append(inside, out.Name)
		}
		isLocal := set(locals(a.Graph))
		names = append(names, slices.DeleteFunc(inside, func(name string) bool { return isLocal[name] })...)
	}
	return names
}

const maxNodes = 1 << 18

// arrange keeps the nodes that the outputs need, each after those that it reads, and otherwise in the file's order.
func arrange(g *format.Graph) error {
	if len(g.Nodes) > maxNodes {
		return fmt.Errorf("the graph has %d nodes, and may have at most %d", len(g.Nodes), maxNodes)
	}
	producers := map[string]*format.Node{}
	for _, n := range g.Nodes {
		for _, name := range n.Outputs {
			if producers[name] != nil && name != "" {
				return fmt.Errorf("two nodes write the tensor %q", name)
			}
			producers[name] = n
		}
	}
	delete(producers, "")
	var order []*format.Node
	finished := map[*format.Node]bool{} // false while its operands are being visited
	var visit func(n *format.Node) error
	visit = func(n *format.Node) error {
		if done, seen := finished[n]; n == nil || done {
			return nil
		} else if seen {
			return fmt.Errorf("the graph has a cycle through %s", describe(n))
		}
		finished[n] = false
		for _, name := range reads(n) {
			if err := visit(producers[name]); err != nil {
				return err
			}
		}
		finished[n], order = true, append(order, n)
		return nil
	}
	for _, n := range g.Nodes {
		if err := visit(n); err != nil {
			return err
		}
	}
	needed := map[*format.Node]bool{}
	for _, out := range g.Outputs {
		needed[producers[out.Name]] = true
	}
	for _, n := range slices.Backward(order) {
		for _, name := range reads(n) {
			needed[producers[name]] = needed[producers[name]] || needed[n]
		}
	}
	g.Nodes = slices.DeleteFunc(order, func(n *format.Node) bool { return !needed[n] })
	return nil
}

// checkOperators names all that have no rule.
func checkOperators(g *format.Graph) error {
	table, users := rules(), map[string][]*format.Node{}
	for _, n := range allNodes(g) {
		if table[n.Op] == nil {
			users[n.Op] = append(users[n.Op], n)
		}
	}
	if len(users) == 0 {
		return nil
	}
	var text strings.Builder
	for _, op := range slices.Sorted(maps.Keys(users)) {
		if fmt.Fprintf(&text, "\n  %s", describe(users[op][0])); len(users[op]) > 1 {
			fmt.Fprintf(&text, ", and %d more", len(users[op])-1)
		}
	}
	return fmt.Errorf("the model has operators that are not supported (docs/onnx.md lists those that are):%s", text.String())
}

// describe names a node for people.
func describe(n *format.Node) string {
	text := printable(n.Op)
	if n.Name != "" {
		text += fmt.Sprintf(" %.100q", n.Name)
	}
	if module := moduleOf(n); module != "" {
		text += " in " + printable(module)
	}
	return text
}

// printable keeps a file's text from acting on a terminal.
func printable(text string) string {
	quoted := fmt.Sprintf("%.100q", text)
	return quoted[1 : len(quoted)-1]
}
