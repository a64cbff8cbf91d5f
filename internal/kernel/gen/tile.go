package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	tileRows  = 6
	unroll    = 4
	lookAhead = 6  // rows of a packed panel
	lastSteps = 16 // before a tile's end, which hide a fetch from the second-level cache

	// A tile routine computes some strips of C, each as one tile for each panel of B.
	// Package kernel's strip type explains the arguments.
	tileSignature = "(a, b, c, bias, d *float32, aRow, bRow, bPanel, cRow, depth, strips, panels int, accumulate, relu, plusD, timesD bool)"
)

func (u *unit) products() {
	for rows := 1; rows <= tileRows; rows++ {
		for vectors := 1; vectors <= u.tileVectors; vectors++ {
			(&tile{unit: u, rows: rows, vectors: vectors}).emit(tileName(rows, vectors))
		}
	}
	u.copyRows()
	u.pack()
	u.packTransposed()
	if u.wide() {
		u.pairProducts()
	} else {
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
			w.WriteString(isa.list(isa.tileVectors, func(vectors int) string { return tileName(rows, vectors) }))
		}
		w.WriteString("},\n")
	}
	return w.String() + "}\n"
}

// list returns one line of a Go table: the set's routines 1 to n.
func (i isa) list(n int, name func(int) string) string {
	var w strings.Builder
	for k := 1; k <= n; k++ {
		w.WriteString(name(k) + i.name + ", ")
	}
	return "{" + w.String() + "},\n"
}

// A tile keeps rows×vectors registers of sums. Each step loads one row of B's
// panel, and multiplies it by one broadcast element of each row of A.
type tile struct {
	*unit
	rows, vectors int
	pairs         bool // each element is two bfloat16 terms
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

func (t *tile) emit(name string) {
	t.begin(name, tileSignature)
	aRow, bRow, cRow := t.stride("aRow"), t.stride("bRow"), t.stride("cRow")
	t.Label("strip")
	b, column := t.arg("b"), t.GP64() // the tile's offset in C's rows and in the bias, in bytes
	t.XORQ(column, column)
	t.repeat("panel", t.arg("panels"), 1, func() {
		t.multiply(t.threes(t.arg("a"), aRow), t.clone(b), bRow, prefetcher{t, aRow, cRow, column})
		c := t.rowsOf("c", cRow, column)
		t.finish(c, column)
		t.withD("added", cRow, column, t.combine(t.VADDPS), "plusD")
		t.withD("multiplied", cRow, column, t.combine(t.VMULPS), "timesD")
		t.store(c, false)
		t.ADDQ(t.stride("bPanel"), b)
		t.ADDQ(operand.U32(4*t.lanes*t.vectors), column)
	})
	t.ADDQ(t.height(aRow), t.address("a"))
	t.ADDQ(t.height(cRow), t.address("c"))
	t.ADDQ(t.height(cRow), t.address("d"))
	t.DECQ(t.address("strips"))
	t.JG(operand.LabelRef("strip"))
	t.end()
}

// height returns the distance between strips, from that between rows.
func (t *tile) height(row reg.Register) reg.Register {
	r := t.GP64()
	t.IMUL3Q(operand.U8(t.rows), row, r)
	return r
}

// rowsOf addresses the rows of an argument, from an offset in bytes.
func (t *tile) rowsOf(name string, stride, offset reg.Register) threes {
	first := t.arg(name)
	t.ADDQ(offset, first)
	return t.threes(first, stride)
}

func (t *tile) zeroSums() {
	t.sums = make([][]reg.VecVirtual, t.rows)
	for i := range t.sums {
		for range t.vectors {
			t.sums[i] = append(t.sums[i], t.zeroed())
		}
	}
}

// multiply sums the terms. If they are few, it asks for the result's memory first. Otherwise it asks for
// one row after each eighth of them, since requests that come all at once hold up the loads of B. Before
// the last few terms it asks for all rows again, which a long panel has pushed out of the first-level cache.
func (t *tile) multiply(a threes, b, bRow reg.Register, fetch prefetcher) {
	t.zeroSums()
	steps := func(n int) {
		for k := range n {
			t.step(a, k, b)
			t.ADDQ(bRow, b)
		}
		t.ADDQ(operand.U8(4*n), a.base[0])
		t.ADDQ(operand.U8(4*n), a.base[1])
	}
	depth, end := t.arg("depth"), t.GP64() // the terms that are left, and at how many the unrolled loop stops
	row := t.GP64()
	t.XORQ(row, row)
	t.MOVQ(depth, end)
	t.CMPQ(depth, operand.U8(4*lastSteps))
	t.JG(operand.LabelRef("nextRow"))
	fetch.all("first")
	t.MOVQ(operand.U32(unroll), end)
	t.JMP(operand.LabelRef("test"))

	t.Label("nextRow")
	fetch.row(row)
	eighth := t.arg("depth")
	t.SHRQ(operand.U8(3), eighth)
	t.SUBQ(eighth, end)
	t.INCQ(row)
	t.CMPQ(row, operand.U8(t.rows))
	t.JL(operand.LabelRef("unrolled"))
	t.MOVQ(operand.U32(unroll+lastSteps), end)

	t.Label("unrolled")
	steps(unroll)
	t.SUBQ(operand.U8(unroll), depth)
	t.Label("test")
	t.CMPQ(depth, end)
	t.JGE(operand.LabelRef("unrolled"))
	t.CMPQ(end, operand.U8(unroll+lastSteps))
	t.JG(operand.LabelRef("nextRow"))
	t.JL(operand.LabelRef("rest"))
	fetch.all("again")
	t.MOVQ(operand.U32(unroll), end)
	t.JMP(operand.LabelRef("unrolled"))

	t.Label("rest")
	t.TESTQ(depth, depth)
	t.JE(operand.LabelRef("summed"))
	t.repeat("single", depth, 1, func() { steps(1) })
	t.Label("summed")
}

func (t *tile) step(a threes, k int, b reg.Register) {
	row := make([]reg.VecVirtual, t.vectors)
	for j := range row {
		if offset := 4 * t.lanes * j; offset%64 == 0 {
			t.PREFETCHT0(at(b, offset+lookAhead*4*t.lanes*t.tileVectors))
		}
		row[j] = t.vector()
		t.VMOVUPS(at(b, 4*t.lanes*j), row[j])
	}
	for i, sums := range t.sums {
		x := t.vector()
		t.VBROADCASTSS(a.row(i).Offset(4*k), x)
		for j, sum := range sums {
			if t.pairs {
				t.dotPairs(row[j], x, sum)
			} else {
				t.VFMADD231PS(row[j], x, sum)
			}
		}
	}
}

// all calls emit for each sum, with its row and its offset in the row.
func (t *tile) all(emit func(i, offset int, sum reg.VecVirtual)) {
	for i, sums := range t.sums {
		for j, sum := range sums {
			emit(i, 4*t.lanes*j, sum)
		}
	}
}

// finish applies the optional steps.
func (t *tile) finish(c threes, column reg.Register) {
	// A sum that has underflowed to -0 becomes +0, so that it does not matter
	// whether terms of zero came after it.
	zero := t.zeroed()
	t.all(func(_, _ int, sum reg.VecVirtual) { t.VADDPS(zero, sum, sum) })

	t.CMPB(t.address("accumulate"), operand.U8(0))
	t.JE(operand.LabelRef("bias"))
	t.all(func(i, offset int, sum reg.VecVirtual) { t.VADDPS(c.row(i).Offset(offset), sum, sum) })

	t.Label("bias")
	bias := t.arg("bias")
	t.TESTQ(bias, bias)
	t.JE(operand.LabelRef("relu"))
	t.all(func(_, offset int, sum reg.VecVirtual) { t.VADDPS(indexed(bias, column, 1).Offset(offset), sum, sum) })

	t.Label("relu")
	t.CMPB(t.address("relu"), operand.U8(0))
	t.JE(operand.LabelRef("finished"))
	t.all(func(_, _ int, sum reg.VecVirtual) { t.VMAXPS(sum, zero, sum) })

	t.Label("finished")
}

// withD runs use on the tile's part of D if any of some flags is set, and then goes on at label.
func (t *tile) withD(label string, cRow, column reg.Register, use func(d threes), flags ...string) {
	if t.pairs {
		return
	}
	set := t.GP8()
	t.XORB(set, set)
	for _, flag := range flags {
		t.ORB(t.address(flag), set)
	}
	t.JE(operand.LabelRef(label))
	use(t.rowsOf("d", cRow, column))
	t.Label(label)
}

func (t *tile) combine(op func(...operand.Op)) func(d threes) {
	return func(d threes) {
		t.all(func(i, offset int, sum reg.VecVirtual) { op(d.row(i).Offset(offset), sum, sum) })
	}
}

// store writes the sums to C, if streamed then past the caches.
func (t *tile) store(c threes, streamed bool) {
	t.all(func(i, offset int, sum reg.VecVirtual) {
		if streamed {
			t.VMOVNTPS(sum, c.row(i).Offset(offset))
		} else {
			t.VMOVUPS(sum, c.row(i).Offset(offset))
		}
	})
}
