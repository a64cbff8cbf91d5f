package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A prefetcher asks for the memory that a tile reads last, and for the next strip's.
type prefetcher struct {
	*tile
	aRow, cRow, column reg.Register
}

// all asks for the tile's part of C and D.
func (p prefetcher) all(label string) { p.result(label, p.rows, p.column) }

// row asks for row i of that, and of the next strip of A. A block has as many
// columns as terms, so the tiles of a strip cover the next one.
func (p prefetcher) row(i reg.Register) {
	p.result("row", 1, p.offset(i, 0, p.cRow))
	p.lines(p.PREFETCHT1, 1, p.rowsOf("a", p.aRow, p.offset(i, p.rows, p.aRow)))
}

func (p prefetcher) result(label string, rows int, offset reg.Register) {
	p.lines(p.PREFETCHT0, rows, p.rowsOf("c", p.cRow, offset))
	p.withD(label, p.cRow, offset, func(d threes) { p.lines(p.PREFETCHT0, rows, d) }, "plusD", "timesD")
}

// lines asks for one tile's width of the first n rows.
func (p prefetcher) lines(hint func(operand.Op), n int, rows threes) {
	for i := range n {
		for end := 4*p.lanes*p.vectors - 1; end > 0; end -= 64 {
			hint(rows.row(i).Offset(end))
		}
	}
}

// offset returns that of the tile's column in row i+below, in bytes.
func (p prefetcher) offset(i reg.Register, below int, stride reg.Register) reg.Register {
	r := p.GP64()
	p.LEAQ(at(i, below), r)
	p.IMULQ(stride, r)
	p.ADDQ(p.column, r)
	return r
}
