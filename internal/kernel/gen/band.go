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
	sumBlock  = 256
	skew      = 16

	// How many rows early the elements of A, and the lines of C, are asked for.
	aAhead, cAhead = 2, 8

	// A band routine adds the marked terms to each row of a band of C.
	// Package kernel's band type explains the arguments.
	bandSignature = "(a, b, c, partials, bias *float32, masks *uint64, aRow, cRow, rows int, first, last, accumulate, relu, stream bool)"
)

func (u *unit) bands() {
	for panels := 1; panels <= u.bandPanels; panels++ {
		(&band{tile: tile{unit: u, rows: 1, vectors: panels * u.tileVectors}}).emit(bandName(panels))
	}
	if !u.wide() {
		u.nonzeros() // it is a small part of the work, so every set uses this one
	}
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
	a, b, c, partials reg.Register
}

func (t *band) emit(name string) {
	t.begin(name, bandSignature)
	t.a, t.b, t.c, t.partials = t.arg("a"), t.arg("b"), t.arg("c"), t.arg("partials")
	masks, aRow, cRow, column := t.arg("masks"), t.stride("aRow"), t.stride("cRow"), t.GP64()
	t.XORQ(column, column)
	t.repeat("row", t.arg("rows"), 1, func() {
		for offset := 0; offset < 4*maskTerms; offset += 64 {
			t.PREFETCHT0(indexed(t.a, aRow, aAhead).Offset(offset))
		}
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
		t.ADDQ(aRow, t.a)
		t.ADDQ(cRow, t.c)
		t.ADDQ(operand.U32(4*t.lanes*t.vectors), t.partials)
		t.ADDQ(operand.U8(8), masks)
	})
	t.SFENCE() // streamed stores are not ordered otherwise
	t.end()
}

// resume starts the sums at zero, or where the terms before left them.
func (t *band) resume() {
	t.sums = make([][]reg.VecVirtual, 1)
	for range t.vectors {
		t.sums[0] = append(t.sums[0], t.zeroed())
	}
	t.CMPB(t.address("first"), operand.U8(0))
	t.JNE(operand.LabelRef("resumed"))
	for j, sum := range t.sums[0] {
		t.VMOVUPS(at(t.partials, 4*t.lanes*j), sum)
	}
	t.Label("resumed")
}

// terms adds a row of B times an element of A, for each bit of a mask from the lowest up.
func (t *band) terms(marked operand.Mem) {
	width := t.lanes * t.tileVectors
	mask, row, x := t.GP64(), t.GP64(), t.vector()
	t.MOVQ(marked, mask)
	t.TESTQ(mask, mask)
	t.JE(operand.LabelRef("summed"))
	t.Label("term")
	t.TZCNTQ(mask, row)
	t.VBROADCASTSS(indexed(t.a, row, 4), x)
	t.SHLQ(operand.U8(bits.TrailingZeros(uint(4*width))), row)
	t.ADDQ(t.b, row)
	for j, sum := range t.sums[0] {
		panel, lane := j/t.tileVectors, j%t.tileVectors*t.lanes
		t.VFMADD231PS(at(row, 4*(panel*(sumBlock*width+skew)+lane)), x, sum)
	}
	t.BLSRQ(mask, mask)
	t.JNE(operand.LabelRef("term"))
	t.Label("summed")
}

// nonzeros sets, for each row of a, a byte of its mask from each eight elements.
func (u *unit) nonzeros() {
	u.begin("nonzeros", "(masks *uint64, a *float32, aRow, rows, bytes int)")
	masks, a, aRow, zero := u.arg("masks"), u.arg("a"), u.stride("aRow"), u.zeroed()
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(masks), u.clone(a)
		u.repeat("byte", u.arg("bytes"), 1, func() {
			differs, signs := u.YMM(), u.GP32()
			u.VCMPPS(operand.U8(unequal), at(from, 0), zero, differs)
			u.VMOVMSKPS(differs, signs)
			u.MOVB(signs.As8(), at(to, 0))
			u.ADDQ(operand.U8(32), from)
			u.INCQ(to)
		})
		u.ADDQ(aRow, a)
		u.ADDQ(operand.U8(8), masks)
	})
	u.end()
}
