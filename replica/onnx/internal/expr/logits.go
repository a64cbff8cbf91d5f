package expr

import "slices"

// Logits returns the scores from which v, a model's output, was made into probabilities or their logarithms, or else v.
// The classes lie along its last long axis. It refuses probabilities that have no such scores.
func (v *Value) Logits() *Value {
	Require(v.Type == Float, "the output is %v, and training needs scores; export the module without its last argmax or comparison", v)
	logits, last, axis := v.beforeProbabilities()
	switch {
	case last == nil:
		if last = v.probabilities(map[*Value]*Value{}); last != nil {
			v.b.At = last.at
		}
		Require(last == nil, "the output is made from these probabilities, and the loss needs logits; export the module without this operator and what follows it")
		return v
	case last.op == "sigmoid":
		v.b.At = last.at
		Require(v.Rank() > 0 && Elements(v.Shape[1:]) == 1, "the output, of shape %v, gives each class a probability of its own, and a sample has one label; "+
			"export the module without this operator", v.Shape)
	default:
		v.b.At = last.at
		Require(axis > 0 && v.Shape[axis] > 1 && Elements(v.Shape[axis+1:]) == 1, "it does not run across several classes of the output, of shape %v; "+
			"export the module without this operator", v.Shape)
	}
	return logits
}

// beforeProbabilities undoes a last softmax or sigmoid, with any logarithm and change of shape after it.
// It returns that operation too, or nil, and the axis of v along which a softmax ran, or -1.
func (v *Value) beforeProbabilities() (logits, last *Value, axis int) {
	switch v.op {
	case "sigmoid":
		return v.in[0], v, -1
	case "softmax":
		return v.in[0], v, v.axes[0]
	case "log softmax":
		return v.logits, v, v.axes[0]
	case "log", "reshape", "transpose":
		logits, last, axis = v.in[0].beforeProbabilities()
	}
	switch {
	case last == nil || v.op == "log":
		return logits, last, axis
	case v.op == "transpose":
		return logits.Transpose(v.axes...), last, slices.Index(v.axes, axis)
	}
	moved := -1
	for i := 0; axis >= 0 && i < v.Rank(); i++ {
		if v.Shape[i] == logits.Shape[axis] && Elements(v.Shape[i:]) == Elements(logits.Shape[axis:]) {
			moved = i
		}
	}
	return logits.Reshape(v.Shape...), last, moved
}

// probabilities returns a softmax or sigmoid, however it is spelt, if the input and the weights reach v only through such.
func (v *Value) probabilities(seen map[*Value]*Value) *Value {
	switch {
	case v.op == "softmax", v.op == "log softmax", v.op == "sigmoid", v.op == "hard sigmoid":
		return v
	case v.op == "div" && v.in[1].op == "sum" && v.in[1].in[0] == v.in[0],
		v.op == "div" && v.in[0].is(1) && v.in[1].op == "add" && v.in[1].in[0].op == "exp" && v.in[1].in[1].is(1):
		return v
	}
	found, ok := seen[v]
	for i := 0; !ok && i < len(v.in); i++ {
		if !v.in[i].IsConstant() {
			found = v.in[i].probabilities(seen)
			ok = found == nil
		}
	}
	seen[v] = found
	return found
}
