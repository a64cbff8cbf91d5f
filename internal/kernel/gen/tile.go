package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tileRows = 6
	unroll   = 4

	// A tile routine computes a strip of C, one tile for each panel of B.
	// Package kernel's strip type explains the arguments.
	tileSignature = "(a, b, c, bias *float32, aRow, bRow, bPanel, cRow, depth, panels int, accumulate, relu bool)"
)

func (u *unit) products() {
	for rows := 1; rows <= tileRows; rows++ {
		for vectors := 1; vectors <= u.tileVectors; vectors++ {
			(&tile{unit: u, rows: rows, vectors: vectors}).emit()
		}
	}
	u.pack()
	if !u.wide() {
		u.transpose() // it is bound by memory, so every set uses this one
	}
}

func tileName(rows, vectors int) string { return fmt.Sprintf("tile%dx%d", rows, vectors) }

// tileTable returns the Go table of tile routines, by set, rows-1 and vectors-1.
func tileTable() string {
	var w strings.Builder
	fmt.Fprintf(&w, "\nvar tiles = [...][%d][]func%s{\n", tileRows, tileSignature)
	for _, isa := range isas {
		fmt.Fprintf(&w, "%s: {\n", isa.name)
		for rows := 1; rows <= tileRows; rows++ {
			w.WriteString("{")
			for vectors := 1; vectors <= isa.tileVectors; vectors++ {
				w.WriteString(tileName(rows, vectors) + isa.name + ", ")
			}
			w.WriteString("},\n")
		}
		w.WriteString("},\n")
	}
	return w.String() + "}\n"
}

// A tile keeps rows×vectors registers of sums. Each step loads one row of B's
// panel, and multiplies it by one broadcast element of each row of A.
type tile struct {
	*unit
	rows, vectors int
	sums          [][]reg.VecVirtual
}

// threes addresses up to six rows from two pointers, three rows apart.
type threes struct {
	base   [2]reg.Register
	stride reg.Register
}

func (u *unit) threes(first, stride reg.Register) threes {
	fourth := u.GP64()
	u.LEAQ(indexed(first, stride, 2), fourth)
	u.ADDQ(stride, fourth)
	return threes{[2]reg.Register{first, fourth}, stride}
}

func (t threes) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(t.base[i/3], 0)
	}
	return indexed(t.base[i/3], t.stride, i%3)
}

func (t *tile) emit() {
	t.begin(tileName(t.rows, t.vectors), tileSignature)
	b, aRow, bRow, cRow := t.arg("b"), t.stride("aRow"), t.stride("bRow"), t.stride("cRow")
	column := t.GP64() // the tile's offset in C's rows and in the bias, in bytes
	t.XORQ(column, column)
	t.repeat("panel", t.arg("panels"), 1, func() {
		c := t.arg("c")
		t.ADDQ(column, c)
		t.start(t.threes(c, cRow))
		t.multiply(t.threes(t.arg("a"), aRow), t.clone(b), bRow)
		t.finish(t.threes(c, cRow), column)
		t.ADDQ(t.stride("bPanel"), b)
		t.ADDQ(operand.U32(4*t.lanes*t.vectors), column)
	})
	t.end()
}

// start zeroes the sums, and asks for the lines of C that finish will need.
func (t *tile) start(c threes) {
	t.sums = make([][]reg.VecVirtual, t.rows)
	width := 4 * t.lanes * t.vectors
	for i := range t.sums {
		for range t.vectors {
			t.sums[i] = append(t.sums[i], t.zeroed())
		}
		for end := width - 1; end > 0; end -= 64 {
			t.PREFETCHT0(c.row(i).Offset(end))
		}
	}
}

func (t *tile) multiply(a threes, b, bRow reg.Register) {
	steps := func(n int) {
		for k := range n {
			t.step(a, k, b)
			t.ADDQ(bRow, b)
		}
		t.ADDQ(operand.U8(4*n), a.base[0])
		t.ADDQ(operand.U8(4*n), a.base[1])
	}
	depth := t.arg("depth")
	t.SUBQ(operand.U8(unroll-1), depth)
	t.JLE(operand.LabelRef("rest"))
	t.repeat("unrolled", depth, unroll, func() { steps(unroll) })
	t.Label("rest")
	t.ADDQ(operand.U8(unroll-1), depth)
	t.JLE(operand.LabelRef("summed"))
	t.repeat("single", depth, 1, func() { steps(1) })
	t.Label("summed")
}

func (t *tile) step(a threes, k int, b reg.Register) {
	row := make([]reg.VecVirtual, t.vectors)
	for j := range row {
		row[j] = t.vector()
		t.VMOVUPS(at(b, 4*t.lanes*j), row[j])
	}
	for i, sums := range t.sums {
		x := t.vector()
		t.VBROADCASTSS(a.row(i).Offset(4*k), x)
		for j, sum := range sums {
			t.VFMADD231PS(row[j], x, sum)
		}
	}
}

// finish applies the optional steps and stores the sums.
func (t *tile) finish(c threes, column reg.Register) {
	all := func(emit func(i, offset int, sum reg.VecVirtual)) {
		for i, sums := range t.sums {
			for j, sum := range sums {
				emit(i, 4*t.lanes*j, sum)
			}
		}
	}
	t.CMPB(t.address("accumulate"), operand.U8(0))
	t.JE(operand.LabelRef("bias"))
	all(func(i, offset int, sum reg.VecVirtual) { t.VADDPS(c.row(i).Offset(offset), sum, sum) })

	t.Label("bias")
	bias := t.arg("bias")
	t.TESTQ(bias, bias)
	t.JE(operand.LabelRef("relu"))
	all(func(_, offset int, sum reg.VecVirtual) { t.VADDPS(indexed(bias, column, 1).Offset(offset), sum, sum) })

	t.Label("relu")
	t.CMPB(t.address("relu"), operand.U8(0))
	t.JE(operand.LabelRef("store"))
	zero := t.zeroed()
	all(func(_, _ int, sum reg.VecVirtual) { t.VMAXPS(sum, zero, sum) })

	t.Label("store")
	all(func(i, offset int, sum reg.VecVirtual) { t.VMOVUPS(sum, c.row(i).Offset(offset)) })
}
