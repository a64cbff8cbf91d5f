package options

import (
	"slices"
	"strings"
)

// Flag is one launch flag.
type Flag struct {
	Name    string
	Aliases []string
	// Value names the flag's value in the help. It is empty for a switch.
	Value string
	Usage string
	// Choices, if any, are all the values that the flag takes.
	Choices []string
	// TakesWord marks a switch of poprun's, which may be followed by a separate yes or no.
	TakesWord bool
	// Pair marks a flag that takes two words, which its setting joins with an equals sign.
	Pair bool

	// repeats marks a flag whose values add up; of any other, the last one counts.
	repeats bool
	// isPath marks a value that is relative to the file that holds it.
	isPath bool
	// perRun marks a flag that concerns one invocation, and has no place in a file.
	perRun bool
	// set is nil for a flag that is accepted and has no effect.
	set setter
}

// Group is a section of the help.
type Group struct {
	Title string
	Flags []*Flag
}

// Groups returns every launch flag, our own first.
func Groups() []Group {
	return []Group{
		{"Size and hosts", layoutFlags()},
		{"Long jobs", longJobFlags()},
		{"Network", networkFlags()},
		{"Failures", failureFlags()},
		{"PyTorch", pythonFlags()},
		{"Output and environment", outputFlags()},
		{"Other launch flags", otherFlags()},
		{"For torchrun's command lines", torchrunFlags()},
		{"For mpirun's and mpiexec's command lines", mpirunFlags()},
		{"For poprun's command lines", poprunFlags()},
	}
}

// Table finds flags by any of their spellings.
type Table []*Flag

// All returns the flags of all groups.
func All() Table {
	var table Table
	for _, group := range Groups() {
		table = append(table, group.Flags...)
	}
	return table
}

// Find returns the flag with this name or alias, in which underscores count as dashes, or nil.
func (t Table) Find(name string) *Flag {
	name = strings.ReplaceAll(name, "_", "-")
	for _, f := range t {
		if f.Name == name || slices.Contains(f.Aliases, name) {
			return f
		}
	}
	return nil
}

// Names lists each flag's main name.
func (t Table) Names() []string {
	names := make([]string, len(t))
	for i, f := range t {
		names[i] = f.Name
	}
	return names
}

// HasEffect is false for a flag that is accepted only so that another launcher's line runs.
func (f *Flag) HasEffect() bool { return f.set != nil }

// Dashed writes a flag's name as it is typed.
func Dashed(name string) string {
	if len(name) <= 2 {
		return "-" + name
	}
	return "--" + name
}

// Setting is one use of a flag. A switch's value is a word that [ParseSwitch] reads.
type Setting struct {
	Flag  *Flag
	Value string

	origin string // the file and line if it was imported, or the variable
}
