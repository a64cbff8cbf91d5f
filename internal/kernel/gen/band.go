package main

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	// These are package kernel's, and give the layout of a packed B.
	maskTerms = 64
	skew      = 16

	cAhead = 8 // how many rows early the lines of C are asked for

	// A band routine adds the marked terms to each row of a band of C.
	// Package kernel's band type explains the arguments.
	bandSignature = "(terms, b, c, partials, bias *float32, masks *uint64, cRow, rows int, first, last, accumulate, relu, stream bool)"
)

func (u *unit) bands() {
	for panels := 1; panels <= u.bandPanels; panels++ {
		(&band{tile: tile{unit: u, rows: 1, vectors: panels * u.tileVectors}}).emit(bandName(panels))
	}
	u.compact()
}

func bandName(panels int) string { return fmt.Sprintf("band%d", panels) }

// bandTable returns the Go table of band routines, by set and panels-1.
func bandTable() string {
	var w strings.Builder
	fmt.Fprintf(&w, "\nvar bands = [...][]func%s{\n", bandSignature)
	for _, isa := range isas {
		w.WriteString(isa.name + ": " + isa.list(isa.bandPanels, bandName))
	}
	return w.String() + "}\n"
}

// A band is a tile of one row and several panels, whose terms a mask picks.
type band struct {
	tile
	list, b, c, partials reg.Register
}

func (t *band) emit(name string) {
	t.begin(name, bandSignature)
	t.list, t.b, t.c, t.partials = t.arg("terms"), t.arg("b"), t.arg("c"), t.arg("partials")
	masks, cRow, column := t.arg("masks"), t.stride("cRow"), t.GP64()
	t.XORQ(column, column)
	t.repeat("row", t.arg("rows"), 1, func() {
		t.resume()
		t.terms(at(masks, 0))
		t.CMPB(t.address("last"), operand.U8(0))
		t.JNE(operand.LabelRef("finish"))
		for j, sum := range t.sums[0] {
			t.VMOVUPS(sum, at(t.partials, 4*t.lanes*j))
		}
		t.JMP(operand.LabelRef("next"))

		t.Label("finish")
		c := threes{base: [2]reg.Register{t.c}}
		t.finish(c, column)
		t.CMPB(t.address("stream"), operand.U8(0))
		t.JE(operand.LabelRef("cached"))
		t.store(c, true)
		t.JMP(operand.LabelRef("next"))

		t.Label("cached")
		for offset := 0; offset < 4*t.lanes*t.vectors; offset += 64 {
			t.PREFETCHT0(indexed(t.c, cRow, cAhead).Offset(offset))
		}
		t.store(c, false)

		t.Label("next")
		t.ADDQ(cRow, t.c)
		t.ADDQ(operand.U32(4*t.lanes*t.vectors), t.partials)
		t.ADDQ(operand.U8(8), masks)
	})
	t.SFENCE() // streamed stores are not ordered otherwise
	t.end()
}

// resume starts the sums at zero, or where the terms before left them.
func (t *band) resume() {
	t.zeroSums()
	t.CMPB(t.address("first"), operand.U8(0))
	t.JNE(operand.LabelRef("resumed"))
	for j, sum := range t.sums[0] {
		t.VMOVUPS(at(t.partials, 4*t.lanes*j), sum)
	}
	t.Label("resumed")
}

// terms adds a row of B times the next element of the list, for each bit of a mask
// from the lowest up. Loads are the limit, so one brings four elements.
func (t *band) terms(marked operand.Mem) {
	width := t.lanes * t.tileVectors
	mask, four := t.GP64(), t.vector()
	t.MOVQ(marked, mask)
	t.TESTQ(mask, mask)
	t.JE(operand.LabelRef("summed"))
	t.Label("four")
	if t.wide() {
		t.VBROADCASTF32X4(at(t.list, 0), four)
	} else {
		t.VBROADCASTF128(at(t.list, 0), four)
	}
	t.ADDQ(operand.U8(16), t.list)
	for i := range 4 {
		row, x := t.GP64(), t.vector()
		t.TZCNTQ(mask, row)
		t.SHLQ(operand.U8(bits.TrailingZeros(uint(4*width))), row)
		t.ADDQ(t.b, row)
		t.VSHUFPS(operand.U8(0x55*i), four, four, x)
		for j, sum := range t.sums[0] {
			panel, lane := j/t.tileVectors, j%t.tileVectors*t.lanes
			t.VFMADD231PS(at(row, 4*(panel*(maskTerms*width+skew)+lane)), x, sum)
		}
		t.BLSRQ(mask, mask)
		if i < 3 {
			t.JE(operand.LabelRef("summed"))
		}
	}
	t.JNE(operand.LabelRef("four"))
	t.Label("summed")
}
