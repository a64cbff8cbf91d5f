package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A batch routine computes one tile of a batch product, whose type in package kernel explains the arguments.
const batchSignature = "(a, b, c, bias *float32, pairs *int32, count, depth, aUnit, bUnit, aRow, aStep, bRow, cRow int, accumulate bool)"

// batchRows gives the most rows of a tile that is 1, 2 or more groups wide. A narrow tile needs more rows to keep the multipliers busy.
func (i isa) batchRows() []int {
	if i.lanes == group {
		return []int{16, 12, 8, 6}
	}
	return []int{6}
}

func batchName(rows, groups int) string { return fmt.Sprintf("batch%dx%d", rows, groups) }

// batchTable returns the Go table of batch routines, by set, groups-1 and rows-1.
func batchTable() string {
	var w strings.Builder
	fmt.Fprintf(&w, "\nvar batchTiles = [...][][]func%s{\n", batchSignature)
	for _, isa := range isas {
		fmt.Fprintf(&w, "%s: {\n", isa.name)
		for i, most := range isa.batchRows() {
			w.WriteString(isa.list(most, func(rows int) string { return batchName(rows, i+1) }))
		}
		w.WriteString("},\n")
	}
	return w.String() + "}\n"
}

func (u *unit) batches() {
	for i, most := range u.batchRows() {
		for rows := 1; rows <= most; rows++ {
			(&batchTile{tile{unit: u, rows: rows, vectors: (i + 1) * group / u.lanes}}).emit(batchName(rows, i+1))
		}
	}
}

type batchTile struct{ tile }

func (t *batchTile) emit(name string) {
	t.begin(name, batchSignature)
	t.zeroSums()
	pairs, aRow, aStep, bRow, triple := t.arg("pairs"), t.stride("aRow"), t.stride("aStep"), t.stride("bRow"), t.GP64()
	t.LEAQ(indexed(aRow, aRow, 2), triple)
	t.repeat("pair", t.arg("count"), 1, func() {
		fours, b := []reg.Register{t.matrix(at(pairs, 0), "a")}, t.matrix(at(pairs, 4), "b")
		for top := 4; top < t.rows; top += 4 {
			next := t.GP64()
			t.LEAQ(indexed(fours[len(fours)-1], aRow, 4), next)
			fours = append(fours, next)
		}
		t.repeat("term", t.arg("depth"), 1, func() {
			t.term(func(i int) operand.Mem { return eights{[2]reg.Register{fours[i/4]}, aRow, triple}.row(i % 4) }, b, bRow)
			for _, a := range fours {
				t.ADDQ(aStep, a)
			}
			t.ADDQ(bRow, b)
		})
		t.ADDQ(operand.U8(8), pairs)
	})

	cRow := t.stride("cRow")
	t.CMPB(t.address("accumulate"), operand.U8(0))
	t.JE(operand.LabelRef("bias"))
	t.eachInC(cRow, func(c operand.Mem, sum reg.VecVirtual) { t.VADDPS(c, sum, sum) })
	t.Label("bias")
	bias := t.arg("bias")
	t.TESTQ(bias, bias)
	t.JE(operand.LabelRef("store"))
	t.all(func(_, offset int, sum reg.VecVirtual) { t.VADDPS(at(bias, offset), sum, sum) })
	t.Label("store")
	t.eachInC(cRow, func(c operand.Mem, sum reg.VecVirtual) { t.VMOVUPS(sum, c) })
	t.end()
}

// matrix returns the address of the matrix of operand a or b whose number lies at index.
func (t *batchTile) matrix(index operand.Mem, name string) reg.Register {
	r := t.GP64()
	t.MOVLQSX(index, r)
	t.IMULQ(t.address(name+"Unit"), r)
	t.SHLQ(operand.U8(2), r)
	t.ADDQ(t.address(name), r)
	return r
}

func (t *batchTile) term(a func(row int) operand.Mem, b, bRow reg.Register) {
	row := make([]reg.VecVirtual, t.vectors)
	for j := range row {
		if offset := 4 * t.lanes * j; offset%64 == 0 && t.vectors > 1 {
			t.PREFETCHT0(indexed(b, bRow, 8).Offset(offset))
		}
		row[j] = t.vector()
		t.VMOVUPS(at(b, 4*t.lanes*j), row[j])
	}
	for i, sums := range t.sums {
		if t.vectors == 1 {
			t.VFMADD231PS_BCST(a(i), row[0], sums[0])
			continue
		}
		x := t.vector()
		t.VBROADCASTSS(a(i), x)
		for j, sum := range sums {
			t.VFMADD231PS(row[j], x, sum)
		}
	}
}

// eachInC calls emit for each sum, with its place in C.
func (t *batchTile) eachInC(cRow reg.Register, emit func(c operand.Mem, sum reg.VecVirtual)) {
	c := t.arg("c")
	for _, sums := range t.sums {
		for j, sum := range sums {
			emit(at(c, 4*t.lanes*j), sum)
		}
		t.ADDQ(cRow, c)
	}
}
