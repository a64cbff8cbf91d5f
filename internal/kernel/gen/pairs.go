package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A pairing routine writes rows×cols pairs of bfloat16 terms, the earlier term in the upper half.
// It returns the least of all magnitudes' bits less 1, in which a zero counts as the greatest.
const pairingSignature = "(dst, src *float32, dstRow, srcRow, rows, cols int) uint32"

func (u *unit) pairProducts() {
	for rows := 1; rows <= tileRows; rows++ {
		for vectors := 1; vectors <= u.tileVectors; vectors++ {
			(&tile{unit: u, rows: rows, vectors: vectors, pairs: true}).emit(pairTileName(rows, vectors))
		}
	}
	u.pairing("pairRows", false)
	u.pairing("pairColumns", true)
}

func pairTileName(rows, vectors int) string { return fmt.Sprintf("pairTile%dx%d", rows, vectors) }

func pairTileTable() string {
	table := fmt.Sprintf("\nvar pairTiles = [%d][]func%s{\n", tileRows, tileSignature)
	for rows := 1; rows <= tileRows; rows++ {
		table += isas[1].list(isas[1].tileVectors, func(vectors int) string { return pairTileName(rows, vectors) })
	}
	return table + "}\n"
}

// pairing joins neighbouring rows of src, or else neighbouring columns.
func (u *unit) pairing(name string, columns bool) {
	u.begin(name, pairingSignature)
	dst, src, dstRow, srcRow := u.arg("dst"), u.arg("src"), u.stride("dstRow"), u.stride("srcRow")
	least, magnitude, minusOne, order := u.bits(0xffffffff), u.bits(signBit-1), u.bits(0xffffffff), u.vector()
	if columns {
		words := u.StaticGlobal("pairOrder")
		u.DataAttributes(attr.RODATA | attr.NOPTR)
		for i := range uint32(group) {
			u.AppendDatum(operand.U32((4*i+1)<<16 | (4*i + 3)))
		}
		u.VMOVUPS(words, order)
	}
	u.repeat("row", u.arg("rows"), 1, func() {
		to, from := u.clone(dst), u.clone(src)
		u.repeat("vector", u.arg("cols"), group, func() {
			next, step := indexed(from, srcRow, 1), 64
			if columns {
				next, step = at(from, 64), 128
			}
			first, second := value{u.vector()}, value{u.vector()}
			u.VMOVUPS(at(from, 0), first[0])
			u.VMOVUPS(next, second[0])
			u.PREFETCHT0(indexed(from, srcRow, 4))
			u.PREFETCHT0(u.ahead(next, srcRow))
			for _, x := range []value{first, second} {
				u.VPMINUD(u.addInts(u.and(x, magnitude), minusOne)[0], least[0], least[0])
			}
			if columns {
				u.VPERMT2W(second[0], order, first[0])
			} else {
				first = u.or(first, u.shiftRight(second, 16))
			}
			u.VMOVUPS(first[0], at(to, 0))
			u.ADDQ(operand.U32(step), from)
			u.ADDQ(operand.U8(64), to)
		})
		u.ADDQ(dstRow, dst)
		if u.ADDQ(srcRow, src); !columns {
			u.ADDQ(srcRow, src)
		}
	})
	u.foldLanes(u.VPMINUD, least)
	result := u.GP32()
	u.VMOVD(least[0].AsX(), result)
	u.Store(result, u.ReturnIndex(0))
	u.end()
}

// ahead returns an address four rows on.
func (u *unit) ahead(m operand.Mem, row reg.Register) operand.Mem {
	r := u.GP64()
	u.LEAQ(m, r)
	return indexed(r, row, 4)
}

// Neither avo nor Go's assembler knows VDPBF16PS. An instruction with the same use of registers,
// which nothing else here needs, stands in for it until the registers are allocated.
const dotStandIn = "VFNMSUB231PS"

func (u *unit) dotPairs(a, b, sum reg.Register) { u.VFNMSUB231PS(a, b, sum) }

// encodeDots replaces each stand-in with the bytes of EVEX.512.F3.0F38.W0 52 /r.
func encodeDots(file *ir.File) {
	for _, f := range file.Functions() {
		var nodes []ir.Node
		for _, node := range f.Nodes {
			in, ok := node.(*ir.Instruction)
			if !ok || in.Opcode != dotStandIn {
				nodes = append(nodes, node)
				continue
			}
			number := func(i int) uint32 { return uint32(in.Operands[i].(reg.Physical).PhysicalIndex()) }
			rm, v, r := number(0), number(1), number(2)
			prefix := 0x62 | (^r>>3&1<<7|^rm>>3&3<<5|^r&16|2)<<8 | (^v&15<<3|6)<<16 | (0x40|^v>>4&1<<3)<<24
			nodes = append(nodes,
				&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(prefix)}},
				&ir.Instruction{Opcode: "WORD", Operands: []operand.Op{operand.U16(0x52 | (0xc0|r&7<<3|rm&7)<<8)}})
		}
		f.Nodes = nodes
	}
}
