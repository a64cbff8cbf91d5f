package main

import (
	"fmt"
	"slices"
	"strings"
)

// dispatchers returns the Go functions that check bounds and call the assembly.
//
// Go cannot preempt assembly, so they halve a long slice until it is at most
// longestCall. The recursion passes through function prologues, which is where
// the scheduler and the garbage collector can stop a goroutine.
func dispatchers(loops []loop) string {
	var w strings.Builder
	w.WriteString("package kernel\n")
	for _, l := range loops {
		_, args := l.assembly()
		fmt.Fprintf(&w, "\nfunc vec%s%s {\n", l.name, l.signature())
		if l.byRows {
			w.WriteString(l.rowsDispatcher())
			continue
		}
		fmt.Fprintf(&w, "n := len(%s) &^ (group - 1)\n", l.parse()[0].name)
		fmt.Fprintf(&w, "if s == Go || n == 0 {\nreturn %s\n}\n", l.nothingDone())
		w.WriteString(boundsChecks(l.parse()[1:], func(string) string { return "n" }))
		w.WriteString("switch {\ncase n > longestCall:\nmid := middle(n)\n")
		call := "%s\n"
		if l.fold == nil {
			fmt.Fprintf(&w, "%s\n%s\n", l.recurse("[:mid]"), l.recurse("[mid:n]"))
		} else {
			fmt.Fprintf(&w, "_, x := %s\n_, y := %s\ntotal = %s\n", l.recurse("[:mid]"), l.recurse("[mid:n]"), l.fold.join)
			call = "total = %s\n"
		}
		for _, isa := range isas {
			fmt.Fprintf(&w, "case s == %s:\n"+call, isa.name, "loop"+l.name+isa.name+"("+strings.Join(args, ", ")+")")
		}
		if l.fold == nil {
			w.WriteString("}\nreturn n\n}\n")
		} else {
			w.WriteString("}\nreturn n, total\n}\n")
		}
	}
	return w.String()
}

// rowsDispatcher returns the body of a function whose caller has checked that the rows are few, and of whole groups.
func (l loop) rowsDispatcher() string {
	_, args := l.assembly()
	text := boundsChecks(l.parse(), func(name string) string {
		switch {
		case slices.Contains(l.perRow, name):
			return "rows"
		case slices.Contains(l.perColumn, name):
			return "n"
		}
		return "rows*n"
	}) + "switch s {\n"
	for _, isa := range isas {
		text += fmt.Sprintf("case %s:\nloop%s%[1]s(%[3]s)\n", isa.name, l.name, strings.Join(args, ", "))
	}
	return text + "}\n}\n"
}

// boundsChecks returns Go code that panics if a slice is shorter than its length.
func boundsChecks(params []param, length func(name string) string) (text string) {
	for _, p := range params {
		if _, ok := p.element(); ok {
			text += fmt.Sprintf("_ = %s[%s-1]\n", p.name, length(p.name))
		}
	}
	return text
}

// fallbacks returns the same functions for architectures without assembly.
func fallbacks(loops []loop) string {
	var w strings.Builder
	w.WriteString("package kernel\n")
	for _, l := range loops {
		fmt.Fprintf(&w, "\nfunc vec%s%s {\nreturn %s\n}\n", l.name, l.signature(), l.nothingDone())
	}
	return w.String()
}

func (l loop) signature() string {
	list := "(s Set"
	if l.byRows {
		list += ", rows, n int"
	}
	for _, p := range l.parse() {
		list += ", " + p.name + " " + p.typ
	}
	if l.byRows {
		return list + ")"
	}
	if l.fold == nil {
		return list + ") (done int)"
	}
	return list + ") (done int, total float32)"
}

func (l loop) nothingDone() string {
	if l.byRows {
		return ""
	}
	if l.fold == nil {
		return "0"
	}
	return "0, 0"
}

// recurse returns a call of the loop's Go function on part of each slice.
func (l loop) recurse(part string) string {
	call := "vec" + l.name + "(s"
	for _, p := range l.parse() {
		call += ", " + p.name
		if _, ok := p.element(); ok {
			call += part
		}
	}
	return call + ")"
}
