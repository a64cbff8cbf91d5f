package onnx

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/onnx/internal/format"
)

// A role says what becomes of an initializer.
type role int

const (
	constant role = iota
	parameter
	statistic // a batch norm's running mean or variance
)

// A variable is an initializer as the model means it, which an exporter's optimizer may have obscured.
type variable struct {
	*format.Tensor
	role   role
	frozen bool
	saved  bool // it belongs in the state_dict
	// aliases are its other names there.
	aliases []string
}

// An operand says how the graph sees a variable.
type operand struct {
	*variable
	transposed bool
	repeats    int // along the first axis, if not 0
}

// A use is one input of a node.
type use struct {
	*format.Node
	index int
}

func (u use) isStatistic() bool { return u.Op == "BatchNormalization" && u.index >= 3 }

// roles decides what each initializer is.
type roles struct {
	*Model
	uses       map[string][]use
	metadata   map[string]map[string]string
	parameters map[string]bool // of the signature
	stored     map[string]*format.Tensor
}

func (m *Model) assignRoles() {
	g := m.file.Graph
	parameters, buffers, byArgument := signature(g)
	m.operands, m.named = map[string]operand{}, map[string]*variable{}
	r := roles{m, map[string][]use{}, map[string]map[string]string{}, set(parameters), map[string]*format.Tensor{}}
	for _, t := range g.Initializers {
		r.stored[t.Name] = t
	}
	r.separateCopies()
	for _, n := range allNodes(g) {
		for i, name := range n.Inputs {
			r.uses[name] = append(r.uses[name], use{n, i})
		}
	}
	for _, v := range g.Values {
		r.metadata[v.Name] = v.Metadata
	}
	for _, t := range g.Initializers {
		m.operands[t.Name] = operand{variable: m.add(&variable{Tensor: t, role: r.roleOf(t)})}
		m.named[t.Name].saved = m.named[t.Name].role != constant || r.metadata[t.Name][persistentKey] == "True"
	}
	for _, t := range g.Initializers {
		r.unfold(t)
	}
	r.separateStatistics()
	r.separateParameters(byArgument)
	r.applyRecords()
	r.findTies()
	for _, name := range buffers {
		if module, ok := strings.CutSuffix(name, counterName); ok && m.named[name] == nil && m.named[module+"running_mean"] != nil {
			m.add(&variable{Tensor: &format.Tensor{Name: name, Type: format.Int64, Data: make([]byte, 8)}, saved: true})
		}
	}
	m.lost = slices.DeleteFunc(parameters, func(name string) bool { return m.named[name] != nil })
}

func set(names []string) map[string]bool {
	members := map[string]bool{}
	for _, name := range names {
		members[name] = true
	}
	return members
}

func (m *Model) add(v *variable) *variable {
	m.variables, m.named[v.Name] = append(m.variables, v), v
	return v
}

// addCopy gives the state_dict an entry with t's values, unless it has one of that name.
func (m *Model) addCopy(t *format.Tensor, name string, role role) {
	if m.named[name] == nil {
		m.operands[name] = operand{variable: m.add(&variable{Tensor: renamed(t, name), role: role, saved: true})}
	}
}

func renamed(t *format.Tensor, name string) *format.Tensor {
	return &format.Tensor{Name: name, Type: t.Type, Shape: t.Shape, Data: t.Data}
}

func (r roles) roleOf(t *format.Tensor) role {
	meta, uses := r.metadata[t.Name], r.uses[t.Name]
	var isParameter bool
	switch {
	case !t.Type.IsFloat() || t.Len() == 0:
		return constant
	case len(uses) > 0 && !slices.ContainsFunc(uses, func(u use) bool { return !u.isStatistic() }):
		return statistic
	case meta[kindKey] != "":
		isParameter = meta[kindKey] == "PARAMETER"
	case meta[foldedKey] != "":
		// Of a parameter that is still there, a tensor of one number has taken only the shape.
		isParameter = slices.ContainsFunc(r.sources(t), func(name string) bool { return r.stored[name] == nil || !isUniform(t) })
	case len(r.parameters) > 0: // A batch norm has been folded into it.
		isParameter = r.parameters[t.Name] || slices.ContainsFunc(uses, func(u use) bool { return u.index > 0 && (u.Op == "Conv" || u.Op == "Gemm") })
	default:
		named := strings.HasSuffix(t.Name, ".weight") || strings.HasSuffix(t.Name, ".bias")
		isParameter = (t.Len() > 1 || named) && !strings.HasSuffix(t.Name, "inv_freq") && !isMask(t)
	}
	if isParameter {
		return parameter
	}
	return constant
}

// sources lists the parameters that an initializer was folded from.
func (r roles) sources(t *format.Tensor) []string {
	return slices.DeleteFunc(quoted(r.metadata[t.Name][foldedKey]), func(name string) bool { return !r.parameters[name] })
}

// repeatsEvery reports whether a tensor's data is its first so many bytes over and over.
func repeatsEvery(t *format.Tensor, bytes int) bool {
	return bytes > 0 && string(t.Data[bytes:]) == string(t.Data[:len(t.Data)-bytes])
}

func isUniform(t *format.Tensor) bool { return len(t.Data) > 0 && repeatsEvery(t, t.Type.Size()) }

// isMask recognises a table that holds a huge negative number, and a triangle of ones.
func isMask(t *format.Tensor) bool {
	rank := len(t.Shape)
	triangle := rank >= 2 && t.Shape[rank-1] > 1 && t.Shape[rank-1] == t.Shape[rank-2]
	for i := range t.Len() {
		if t.At(i) <= -1e4 {
			return true
		}
		if triangle {
			side := t.Shape[rank-1]
			triangle = t.At(i) == 1 && i%side <= i/side%side || t.At(i) == 0 && i%side > i/side%side
		}
	}
	return triangle
}

// separateCopies undoes the older exporter's merging of tensors that start out equal, such as the gains of all norms.
// It leaves each as an Identity of the first. A tensor of many different numbers is left alone, as a tied weight.
func (r roles) separateCopies() {
	g := r.file.Graph
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *format.Node) bool {
		if n.Op != "Identity" || len(n.Inputs) != 1 || len(n.Outputs) != 1 || n.Metadata != nil || moduleOf(n) != "" {
			return false
		}
		t, name := r.stored[n.Inputs[0]], n.Outputs[0]
		if t == nil || r.stored[name] != nil || !strings.ContainsAny(name, ".:") || !isUniform(t) {
			return false
		}
		r.stored[name] = renamed(t, name)
		g.Initializers = append(g.Initializers, r.stored[name])
		return true
	})
}

// unfold gives a linear layer's weight, which the optimizer has transposed and renamed, its own name and shape back.
// That also ties it again to an embedding. Of a parameter that was repeated for each sample, it keeps one copy.
func (r roles) unfold(t *format.Tensor) {
	v, from, uses := r.operands[t.Name].variable, quoted(r.metadata[t.Name][foldedKey]), r.uses[t.Name]
	if v.role != parameter || from == nil {
		return
	}
	if len(from) == 1 && len(t.Shape) == 2 && len(uses) > 0 && uses[0].Op == "MatMul" && uses[0].index == 1 && calls(uses[0].Node, "linear") {
		original := transpose(t, from[0])
		if r.named[original.Name] == nil {
			r.add(&variable{Tensor: original, role: parameter, saved: true})
		}
		if kept := r.named[original.Name]; slices.Equal(kept.Shape, original.Shape) && string(kept.Data) == string(original.Data) {
			v.role, v.saved, r.operands[t.Name] = constant, false, operand{variable: kept, transposed: true}
		}
	} else if len(t.Shape) > 1 && t.Shape[0] > 1 && t.Shape[0] == r.fixedBatch() && repeatsEvery(t, len(t.Data)/t.Shape[0]) {
		v.Tensor = &format.Tensor{Name: t.Name, Type: t.Type, Shape: append([]int{1}, t.Shape[1:]...), Data: t.Data[:len(t.Data)/t.Shape[0]]}
		r.operands[t.Name] = operand{variable: v, repeats: t.Shape[0]}
	}
}

func transpose(t *format.Tensor, name string) *format.Tensor {
	rows, cols, size := t.Shape[0], t.Shape[1], t.Type.Size()
	data := make([]byte, len(t.Data))
	for i := range rows * cols {
		copy(data[(i%cols*rows+i/cols)*size:], t.Data[i*size:][:size])
	}
	return &format.Tensor{Name: name, Type: t.Type, Shape: []int{cols, rows}, Data: data}
}

// separateStatistics gives each batch norm running statistics of its own, where the optimizer has merged them with
// another's, or with a gain or a bias of the same numbers.
func (r roles) separateStatistics() {
	for _, n := range r.file.Graph.Nodes {
		if n.Op != "BatchNormalization" || len(n.Inputs) != 5 {
			continue
		}
		for i, suffix := range []string{".running_mean", ".running_var"} {
			source, module := r.operands[n.Inputs[3+i]].variable, moduleOf(n)
			if source == nil || !source.Type.IsFloat() || source.role == statistic && (len(r.parameters) == 0 || module == "" || len(r.uses[source.Name]) == 1) {
				continue
			}
			name := cmp.Or(module, n.Name) + suffix
			r.addCopy(source.Tensor, name, statistic)
			n.Inputs[3+i] = name
		}
	}
}

// separateParameters undoes the optimizer's merging of parameters that start as the same one number, such as the gains
// of all norms. A node's call still names its own: the bias last, and the weight first.
func (r roles) separateParameters(byArgument map[string]string) {
	for _, t := range r.file.Graph.Initializers {
		if r.metadata[t.Name][kindKey] != "PARAMETER" || len(r.uses[t.Name]) < 2 || !t.Type.IsFloat() || !isUniform(t) {
			continue
		}
		for _, u := range r.uses[t.Name] {
			own := slices.DeleteFunc(callWords(u.Node), func(word string) bool { return byArgument[word] == "" })
			if len(own) == 0 || u.isStatistic() {
				continue
			}
			name := byArgument[own[0]]
			if u.Op == "Add" || u.index == 2 {
				name = byArgument[own[len(own)-1]]
			}
			r.addCopy(t, name, parameter)
			if r.stored[name] == nil && r.operands[name].variable != nil {
				u.Inputs[u.index] = name
			}
		}
	}
}

// applyRecords reads what polaunch.export has noted. A record that does not parse says nothing.
func (r roles) applyRecords() {
	var frozen, state []string
	var aliases map[string]string
	for key, into := range map[string]any{frozenKey: &frozen, stateKey: &state, aliasesKey: &aliases} {
		_ = json.Unmarshal([]byte(r.file.Metadata[key]), into)
	}
	isFrozen, isState := set(frozen), set(state)
	for _, v := range r.variables {
		v.frozen, v.saved = isFrozen[v.Name], v.saved || isState[v.Name]
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		r.alias(alias, r.named[aliases[alias]])
	}
}

func (r roles) alias(name string, v *variable) {
	if v != nil && r.named[name] == nil {
		v.aliases, r.named[name] = append(v.aliases, name), v
	}
}

// findTies finds the names that a plain export has dropped: those of parameters that are another's tensor.
// Such a parameter's module reads the other in its place.
func (r roles) findTies() {
	for _, v := range r.variables {
		last := v.Name[strings.LastIndex(v.Name, ".")+1:]
		for _, u := range r.uses[v.Name] {
			if name := moduleOf(u.Node) + "." + last; v.role == parameter && r.parameters[name] {
				r.alias(name, v)
			}
		}
	}
}
