package main

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	mostSources = 16
	sliceHeader = 24 // bytes

	// A tree routine sums elements [lo, lo+n) of a fixed number of sources, and
	// stores the result straight from registers into every destination.
	treeSignature = "(dsts, srcs *[]float32, destinations, lo, n int, divisor float32)"
)

func treeName(sources int) string { return fmt.Sprintf("tree%d", sources) }

// treeDispatcher returns the Go function that picks a tree routine. A table
// would be shorter, but would move the callers' lists of slices to the heap.
func treeDispatcher() string {
	var w strings.Builder
	fmt.Fprintf(&w, "\nconst mostSources = %d\n\n//go:noinline\n", mostSources)
	w.WriteString("func treeCall(s Set, dsts, srcs [][]float32, lo, n int, divisor float32) {\nswitch s {\n")
	for _, isa := range isas {
		fmt.Fprintf(&w, "case %s:\nswitch len(srcs) {\n", isa.name)
		for sources := 1; sources <= mostSources; sources++ {
			fmt.Fprintf(&w, "case %d:\n%s%s(&dsts[0], &srcs[0], len(dsts), lo, n, divisor)\n", sources, treeName(sources), isa.name)
		}
		w.WriteString("}\n")
	}
	return w.String() + "}\n}\n"
}

func (u *unit) trees() {
	for sources := 1; sources <= mostSources; sources++ {
		u.begin(treeName(sources), treeSignature)
		srcs, index := u.arg("srcs"), u.arg("lo")
		u.repeat("group", u.arg("n"), group, func() {
			total := u.subtree(srcs, index, 0, sources)
			u.divideUnlessOne(total)
			dsts := u.arg("dsts")
			u.repeat("destination", u.arg("destinations"), 1, func() {
				dst := u.inSlice(at(dsts, 0), index)
				for i, r := range total {
					u.VMOVUPS(r, dst.Offset(4*u.lanes*i))
				}
				u.ADDQ(operand.U8(sliceHeader), dsts)
			})
			u.ADDQ(operand.U8(group), index)
		})
		u.end()
	}
}

// subtree sums one group of n sources, from first on.
func (u *unit) subtree(srcs, index reg.Register, first, n int) value {
	if n == 1 {
		src := u.inSlice(at(srcs, first*sliceHeader), index)
		return u.each(func(i int, dst reg.VecVirtual) { u.VMOVUPS(src.Offset(4*u.lanes*i), dst) })
	}
	left := 1 << (bits.Len(uint(n-1)) - 1)
	return u.add(u.subtree(srcs, index, first, left), u.subtree(srcs, index, first+left, n-left))
}

// inSlice returns the address of an element of the slice whose header is given.
func (u *unit) inSlice(header operand.Mem, index reg.Register) operand.Mem {
	data := u.GP64()
	u.MOVQ(header, data)
	return indexed(data, index, 4)
}

func (u *unit) divideUnlessOne(v value) {
	u.CMPL(u.address("divisor"), operand.U32(math.Float32bits(1)))
	u.JE(operand.LabelRef("divided"))
	divisor := u.scalar("divisor")
	for i, r := range v {
		u.VDIVPS(divisor[i], r, r)
	}
	u.Label("divided")
}
