package doctor

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// report lays out a row for each host, then the pairs, then the remarks.
func report(findings []finding, remarks []remark) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tREACHED\tCPU\tKERNELS\tCORES\tMEMORY\t/dev/shm\tDIRECTORY\tCLOCK")
	reached, blocked := 0, 0
	for _, f := range findings {
		if f.err != nil {
			fmt.Fprintf(table, "%s\tno%s\n", f.name, strings.Repeat("\t-", 7))
			continue
		}
		reached, blocked = reached+1, blocked+len(f.blocked)
		fmt.Fprintf(table, "%s\tyes\t%s\t%s\t%d\t%s\t%s\t%s\t%s\n",
			f.name, f.CPU, f.Kernels, f.Cores, size(f.Memory), size(f.SharedMemory), f.directory(), signed(f.offset))
	}
	_ = table.Flush() // a strings.Builder does not fail

	if links := reached * (reached - 1); links > 0 {
		fmt.Fprintf(&b, "\nConnections between hosts, counting each direction: %d of %d work.\n", links-blocked, links)
	}
	if len(remarks) == 0 {
		b.WriteString("\nNo problem found.\n")
	}
	for _, r := range remarks {
		level := "Warning"
		if r.stops {
			level = "Problem"
		}
		what := strings.TrimPrefix(r.what, r.host+": ")
		fmt.Fprintf(&b, "\n%s on %s: %s\n  %s\n", level, r.host, what, r.remedy)
	}
	return b.String()
}

func (f facts) directory() string {
	switch {
	case f.DirFailure != "":
		return "missing"
	case !f.DirWritable:
		return "read-only"
	}
	return "writable"
}

func size(bytes uint64) string {
	if bytes == 0 {
		return "-"
	}
	return humanize.IBytes(bytes)
}

func signed(offset time.Duration) string {
	offset = offset.Round(time.Millisecond)
	if offset > 0 {
		return "+" + offset.String()
	}
	return offset.String()
}
