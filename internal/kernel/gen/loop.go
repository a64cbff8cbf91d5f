package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A loop is a routine that runs body on each group of its slices. It becomes
// the Go function vecNAME, and an assembly function for each set.
type loop struct {
	name string

	// params lists the Go parameters, as name:type. A bare name is a []float32,
	// and name:*T:A,B is a struct whose float32 fields A and B become scalars.
	params string

	// fold, if set, reduces the values that body gives to accumulate.
	fold *fold
	body func(b *body)

	// interleave is for a formula so long that a CPU sees too few groups at once to hide its latency. Each
	// operation then takes this many groups in turn.
	interleave fit

	// byRows makes the loop take matrices of short rows. The scalars that perRow names become slices with a
	// number for each row, and so does the fold, as "totals". The slices that perColumn names are one row long.
	byRows            bool
	perRow, perColumn []string
}

// A fit is how many groups of a formula fit in each set's registers.
type fit struct{ avx2, avx512 int }

func interleaved(groups fit, l loop) loop {
	l.interleave = groups
	return l
}

// rowsForm returns the named loop in the form NAMERows.
func rowsForm(loops []loop, name, perRow, perColumn string) loop {
	l := loops[slices.IndexFunc(loops, func(l loop) bool { return l.name == name })]
	l.name, l.byRows, l.perRow, l.perColumn = name+"Rows", true, strings.Fields(perRow), strings.Fields(perColumn)
	for _, scalar := range l.perRow {
		l.params = strings.Replace(l.params, scalar+":float32", scalar, 1)
	}
	if l.fold != nil {
		l.params, l.perRow = l.params+" totals", append(l.perRow, "totals")
	}
	return l
}

// A fold is a way to reduce values to one number.
type fold struct {
	start float32
	op    func(u *unit) func(...operand.Op)
	join  string // Go code that joins x and y, the results for two halves
}

var (
	sum = &fold{0, func(u *unit) func(...operand.Op) { return u.VADDPS }, "x + y"}
	// greatest skips NaNs.
	greatest = &fold{float32(math.Inf(-1)), func(u *unit) func(...operand.Op) { return u.VMAXPS }, "max(x, y)"}
	// greatestBits, on magnitudes, lets a NaN win.
	greatestBits = &fold{0, func(u *unit) func(...operand.Op) { return u.VPMAXUD }, "max(x, y)"}
)

// A param is a parameter of a loop's Go function.
type param struct {
	name, typ string
	fields    []string
}

// element returns the type of a slice's elements.
func (p param) element() (typ string, isSlice bool) { return strings.CutPrefix(p.typ, "[]") }

func (l loop) parse() (params []param) {
	for word := range strings.FieldsSeq(l.params) {
		parts := append(strings.Split(word, ":"), "[]float32")
		p := param{name: parts[0], typ: parts[1]}
		if strings.HasPrefix(p.typ, "*") {
			p.fields = strings.Split(parts[2], ",")
		}
		params = append(params, p)
	}
	return params
}

// assembly returns the assembly function's parameters, and the Go expressions to pass.
func (l loop) assembly() (params, args []string) {
	params, args = []string{"n int"}, []string{"n"}
	if l.byRows {
		params, args = append(params, "rows int"), append(args, "rows")
	}
	for _, p := range l.parse() {
		if element, ok := p.element(); ok {
			params, args = append(params, p.name+" *"+element), append(args, "&"+p.name+"[0]")
		} else if p.fields == nil {
			params, args = append(params, p.name+" "+p.typ), append(args, p.name)
		}
		for _, field := range p.fields {
			params, args = append(params, field+" float32"), append(args, p.name+"."+field)
		}
	}
	return params, args
}

// A body emits the work for one group.
type body struct {
	*unit
	loop
	slices map[string]reg.Register
	index  reg.Register // of the group's first element
	total  value
}

func (u *unit) loop(l loop) {
	params, _ := l.assembly()
	signature := "(" + strings.Join(params, ", ") + ")"
	if l.fold != nil && !l.byRows {
		signature += " float32"
	}
	u.begin("loop"+l.name, signature)

	b := &body{unit: u, loop: l, slices: map[string]reg.Register{}, index: u.GP64()}
	for _, p := range l.parse() {
		if _, ok := p.element(); ok {
			b.slices[p.name] = u.arg(p.name)
		}
	}
	u.XORQ(b.index, b.index)
	if l.byRows {
		u.repeat("row", u.arg("rows"), 1, func() {
			if b.run(); l.fold != nil {
				u.VMOVSS(b.total[0].AsX(), at(b.slices["totals"], 0))
			}
			for _, name := range l.perRow {
				u.ADDQ(operand.U8(4), b.slices[name])
			}
			for _, name := range l.perColumn { // the index goes on
				u.SUBQ(u.stride("n"), b.slices[name])
			}
		})
	} else if b.run(); l.fold != nil {
		b.VZEROUPPER() // the store is an SSE instruction
		b.Store(b.total[0].AsX(), b.ReturnIndex(0))
	}
	u.end()
}

// run takes the next n elements, and leaves their fold at the start of total.
func (b *body) run() {
	if b.fold != nil {
		b.total = b.unary(b.VMOVAPS, b.number(b.fold.start))
	}
	n := b.arg("n")
	groups := b.interleave.avx2
	if b.wide() {
		groups = b.interleave.avx512
	}
	if groups > 2 {
		b.while(n, groups)
	}
	if groups > 1 {
		b.while(n, 2)
	}
	if b.while(n, 1); b.fold != nil {
		b.foldLanes(b.fold.op(b.unit), b.total)
	}
}

func (b *body) scalar(name string) value {
	if slices.Contains(b.perRow, name) {
		return b.broadcast(at(b.slices[name], 0))
	}
	return b.unit.scalar(name)
}

// while runs the formula on so many groups at a time, as long as n elements hold that many. It counts n down.
func (b *body) while(n reg.Register, groups int) {
	again, done, size := fmt.Sprint("groups", groups), fmt.Sprint("done", groups), operand.U8(groups*group)
	b.CMPQ(n, size)
	b.JL(operand.LabelRef(done))
	b.Label(again)
	b.groups = groups
	b.body(b)
	b.ADDQ(size, b.index)
	b.SUBQ(size, n)
	b.CMPQ(n, size)
	b.JGE(operand.LabelRef(again))
	b.Label(done)
}

// element returns the address of register i's part of the group.
func (b *body) element(name string, i, size int) operand.Mem {
	return indexed(b.slices[name], b.index, size).Offset(i * b.lanes * size)
}

func (b *body) load(name string) value {
	return b.each(func(i int, dst reg.VecVirtual) { b.VMOVUPS(b.element(name, i, 4), dst) })
}

func (b *body) store(name string, v value) {
	for i, r := range v {
		b.VMOVUPS(r, b.element(name, i, 4))
	}
}

func (b *body) accumulate(v value) {
	for i, r := range v {
		total := b.total[i%len(b.total)]
		b.fold.op(b.unit)(total, r, total)
	}
}

// foldLanes folds the upper half of the running values onto the lower until
// one is left.
func (u *unit) foldLanes(op func(...operand.Op), total value) {
	low, high := total[0], u.vector()
	if u.wide() {
		u.VEXTRACTF32X8(operand.U8(1), low, high.AsY())
	} else {
		high = total[1]
	}
	op(high.AsY(), low.AsY(), low.AsY())
	u.VEXTRACTF128(operand.U8(1), low.AsY(), high.AsX())
	op(high.AsX(), low.AsX(), low.AsX())
	u.VMOVHLPS(low.AsX(), low.AsX(), high.AsX())
	op(high.AsX(), low.AsX(), low.AsX())
	u.VMOVSHDUP(low.AsX(), high.AsX())
	op(high.AsX(), low.AsX(), low.AsX())
}
