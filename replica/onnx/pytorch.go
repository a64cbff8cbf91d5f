package onnx

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// What PyTorch's exporters and polaunch.export record beside the graph.
const (
	signatureKey  = "pkg.torch.export.ExportedProgram.graph_signature"
	kindKey       = "pkg.torch.export.graph_signature.InputSpec.kind"
	persistentKey = "pkg.torch.export.graph_signature.InputSpec.persistent"
	foldedKey     = "pkg.onnxscript.optimizer.folded_from"
	scopesKey     = "pkg.torch.onnx.name_scopes"
	callKey       = "pkg.torch.onnx.fx_node"

	// Each of these is a JSON list of initializers, or for aliasesKey, an object from further names to initializers.
	frozenKey  = "polaunch.frozen"
	aliasesKey = "polaunch.aliases"
	stateKey   = "polaunch.state" // those that belong to the state_dict, and that the graph does not use
)

// signature lists the parameters and the persistent buffers of the module that was exported, if the file says.
// byArgument has the parameters under the names that a node's call gives them, such as %p_fc_weight.
func signature(g *format.Graph) (parameters, buffers []string, byArgument map[string]string) {
	byArgument = map[string]string{}
	for line := range strings.Lines(g.Metadata[signatureKey]) {
		switch names := quoted(line); {
		case len(names) != 1:
		case strings.Contains(line, ": PARAMETER "):
			argument, _, _ := strings.Cut(line, ":")
			parameters, byArgument["%"+argument] = append(parameters, names[0]), names[0]
		case strings.Contains(line, ": BUFFER ") && !strings.Contains(line, "persistent=False"):
			buffers = append(buffers, names[0])
		}
	}
	return parameters, buffers, byArgument
}

// quoted returns the strings in Python's text for a list of them.
func quoted(text string) (items []string) {
	for i, part := range strings.Split(text, "'") {
		if i%2 == 1 {
			items = append(items, part)
		}
	}
	return items
}

// moduleOf returns the path, such as layer1.0.conv1, of the module that a node came from, if the file says.
func moduleOf(n *format.Node) string {
	if scopes := quoted(n.Metadata[scopesKey]); len(scopes) > 1 {
		return scopes[len(scopes)-2]
	}
	// The older exporter names a node as in /layer1/layer1.0/conv1/Conv.
	parts := strings.Split(n.Name, "/")
	if len(parts) < 3 || parts[0] != "" {
		return ""
	}
	var path []string
	for _, part := range parts[1 : len(parts)-1] {
		if len(path) > 0 && strings.HasPrefix(part, path[len(path)-1]+".") {
			path = path[:len(path)-1]
		}
		path = append(path, part)
	}
	return strings.Join(path, ".")
}

// layerOf cuts a module's path down to the block that it belongs to: after the first part
// that is a number, or else after the first that ends in one.
func layerOf(module string) string {
	parts := strings.Split(module, ".")
	const digits = "0123456789"
	end := slices.IndexFunc(parts, func(part string) bool { return strings.Trim(part, digits) == "" })
	if end < 0 {
		end = slices.IndexFunc(parts, func(part string) bool { return strings.TrimRight(part, digits) != part })
	}
	if end < 0 {
		return module
	}
	return strings.Join(parts[:end+1], ".")
}

// paddingOf returns the padding_idx of an embedding. ONNX has no word for it, but the exporter records the call.
func paddingOf(n *format.Node) int {
	if calls(n, "embedding") {
		if match := regexp.MustCompile(`args = \(%\w+, %\w+, (\d+)`).FindStringSubmatch(n.Metadata[callKey]); match != nil {
			if row, err := strconv.Atoi(match[1]); err == nil {
				return row
			}
		}
	}
	return expr.NoPadding
}

// separateNames mends a fault of the exporter, which may give a node's result the name of a buffer, such as "mean".
// A later node means the result, unless its call names the buffer or the parameter, as %b_mean or %p_mean.
func separateNames(g *format.Graph) {
	isInitializer, shadowed := set(initializerNames(g)), map[string]bool{}
	const suffix = "#result"
	for _, n := range g.Nodes {
		for i, name := range n.Inputs {
			if !shadowed[name] {
				continue
			}
			if words := callWords(n); !slices.Contains(words, "%b_"+name) && !slices.Contains(words, "%p_"+name) {
				n.Inputs[i] += suffix
			}
		}
		for i, name := range n.Outputs {
			if isInitializer[name] {
				shadowed[name], n.Outputs[i] = true, name+suffix
			}
		}
	}
	for _, out := range g.Outputs {
		if shadowed[out.Name] {
			out.Name += suffix
		}
	}
}

// callWords splits the text of the call of PyTorch that a node is part of.
func callWords(n *format.Node) []string {
	return strings.FieldsFunc(n.Metadata[callKey], func(r rune) bool { return strings.ContainsRune(" ,()[]", r) })
}

// calls reports whether a node is part of the given function of PyTorch.
func calls(n *format.Node, function string) bool {
	return strings.Contains(n.Metadata[callKey], "aten."+function+".")
}
