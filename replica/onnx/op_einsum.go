package onnx

import (
	"bytes"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/replica/onnx/internal/expr"
)

// A term is an operand of an einsum, with a letter for each axis. The axes of an ellipsis get bytes from 0 up, counted from the last.
type term struct {
	*value
	letters []byte
}

func einsum(n *call) *value {
	left, right, explicit := strings.Cut(strings.ReplaceAll(n.text("equation", ""), " ", ""), "->")
	words, ellipsisAxes := strings.Split(left, ","), 0
	expr.Require(len(words) == len(n.Inputs), "the equation has %d operands, and the node %d", len(words), len(n.Inputs))
	terms := make([]term, len(words))
	for i, word := range words {
		axes := max(n.in(i).Rank()-len(strings.Replace(word, "...", "", 1)), 0)
		terms[i], ellipsisAxes = term{n.in(i), spell(word, axes)}, max(ellipsisAxes, axes)
		expr.Require(len(terms[i].letters) == n.in(i).Rank(), "%q does not fit %v", word, n.in(i))
		terms[i] = n.diagonals(terms[i])
	}
	if !explicit {
		right = "..."
		for _, letter := range slices.Sorted(slices.Values([]byte(left))) {
			if letter >= 'A' && strings.Count(left, string(letter)) == 1 {
				right += string(letter)
			}
		}
	}
	wanted, result := spell(right, ellipsisAxes), terms[0]
	for i := 1; i < len(terms); i++ {
		later := slices.Clone(wanted)
		for _, t := range terms[i+1:] {
			later = append(later, t.letters...)
		}
		result = contract(result, terms[i], later)
	}
	return result.arranged(wanted)
}

func spell(word string, ellipsisAxes int) []byte {
	ellipsis := make([]byte, ellipsisAxes)
	for i := range ellipsis {
		ellipsis[i] = byte(ellipsisAxes - 1 - i)
	}
	return bytes.Replace([]byte(word), []byte("..."), ellipsis, 1)
}

// diagonals leaves one axis for each letter.
func (n *call) diagonals(t term) term {
	for axis := len(t.letters) - 1; axis > 0; axis-- {
		if first := slices.Index(t.letters, t.letters[axis]); first < axis {
			diagonal := n.positions(t.Shape, first).Equal(n.positions(t.Shape, axis)).Where(t.value, t.Like(0))
			t = term{diagonal.Sum(axis).Squeeze(axis), slices.Delete(t.letters, axis, axis+1)}
		}
	}
	return t
}

// arranged sums over the axes that are not listed, and orders the rest.
func (t term) arranged(letters []byte) *value {
	x, have := t.value, slices.Clone(t.letters)
	for axis, letter := range slices.Backward(t.letters) {
		if !slices.Contains(letters, letter) {
			x, have = x.Sum(axis).Squeeze(axis), slices.Delete(have, axis, axis+1)
		}
	}
	order := make([]int, len(letters))
	for i, letter := range letters {
		order[i] = slices.Index(have, letter)
	}
	return x.Transpose(order...)
}

// contract multiplies two terms, and sums over the letters that are not needed later.
func contract(a, b term, later []byte) term {
	those := func(t term, shared, kept bool) []byte {
		return slices.DeleteFunc(slices.Clone(t.letters), func(l byte) bool {
			return (slices.Contains(a.letters, l) && slices.Contains(b.letters, l)) != shared || slices.Contains(later, l) != kept
		})
	}
	stack, summed, rows, cols := those(a, true, true), those(a, true, false), those(a, false, true), those(b, false, true)
	x, y, n := a.arranged(slices.Concat(stack, rows, summed)), b.arranged(slices.Concat(stack, summed, cols)), len(stack)
	matrices := func(v *value, split int) *value {
		return v.Reshape(append(slices.Clone(v.Shape[:n]), expr.Elements(v.Shape[n:][:split]), expr.Elements(v.Shape[n+split:]))...)
	}
	product := matrices(x, len(rows)).MatMul(matrices(y, len(summed)))
	shape := slices.Concat(product.Shape[:n], x.Shape[n:][:len(rows)], y.Shape[n+len(summed):])
	return term{product.Reshape(shape...), slices.Concat(stack, rows, cols)}
}
