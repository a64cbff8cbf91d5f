package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/polaunch/polaunch/internal/plural"
)

// Describe words the plan for a dry run: its reason, then a line for each host.
func (p Plan) Describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n%s of %s, %d in each instance\n\n", p.Reason,
		plural.Count(p.Replicas, "replica"), plural.Count(p.IPUsPerReplica, "IPU"), p.Instances[0].Replicas)
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tSTARTED BY\tINSTANCES\tREPLICAS")
	for _, h := range p.Hosts {
		var replicas []int
		for _, i := range h.Instances {
			for r := range p.Instances[i].Replicas {
				replicas = append(replicas, p.Instances[i].FirstReplica+r)
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", h.Target(), p.starter(h), plural.Ranges(h.Instances), plural.Ranges(replicas))
	}
	for _, spare := range p.Spares {
		fmt.Fprintf(table, "%s\t%s\tspare\t-\n", spare.Target(), p.starter(Host{Host: spare}))
	}
	_ = table.Flush() // a strings.Builder does not fail
	return b.String()
}

func (p Plan) starter(h Host) string {
	switch {
	case p.Rendezvous:
		return "you"
	case p.Slurm:
		return "srun"
	case h.Local():
		return "launcher"
	}
	return "ssh"
}

func span(first, last int) string {
	if first == last {
		return strconv.Itoa(first)
	}
	return fmt.Sprintf("%d-%d", first, last)
}

// gridColumns is how many instances one band of the topology holds, so that it fits a terminal.
const gridColumns = 8

// Topology draws the plan as a grid with a column for each instance, and rows
// for hosts, link domains, instances and replicas.
func (p Plan) Topology() string {
	var b strings.Builder
	for band := range slices.Chunk(p.Instances, gridColumns) {
		rows := []gridRow{
			newRow("hosts", band, func(in Instance) string { return in.Host }),
			newRow("link domains", band, func(in Instance) string { return strconv.Itoa(p.linkDomain(in.Index)) }),
			newRow("instances", band, func(in Instance) string { return strconv.Itoa(in.Index) }),
			newRow("replicas", band, func(in Instance) string { return span(in.FirstReplica, in.FirstReplica+in.Replicas-1) }),
		}
		drawBand(&b, rows, len(band))
	}
	return b.String()
}

type gridRow struct {
	title string
	cells []gridCell
}

type gridCell struct {
	text    string
	columns int
}

// newRow merges neighbours that have the same label into one cell.
func newRow(title string, band []Instance, label func(Instance) string) gridRow {
	row := gridRow{title: title}
	for _, in := range band {
		text := label(in)
		if last := len(row.cells) - 1; last >= 0 && row.cells[last].text == text {
			row.cells[last].columns++
		} else {
			row.cells = append(row.cells, gridCell{text, 1})
		}
	}
	return row
}

func drawBand(b *strings.Builder, rows []gridRow, columns int) {
	const titleWidth, margin = len("link domains"), len("|  ")
	width := 0 // of one column, with its margin
	for _, row := range rows {
		for _, cell := range row.cells {
			width = max(width, (len(cell.text)+margin+cell.columns-1)/cell.columns)
		}
	}
	rule := "+" + strings.Repeat("-", titleWidth+2) + "+" + strings.Repeat("-", columns*width-1) + "+\n"
	b.WriteString(rule)
	for _, row := range rows {
		fmt.Fprintf(b, "| %-*s ", titleWidth, row.title)
		for _, cell := range row.cells {
			spare := cell.columns*width - margin - len(cell.text)
			fmt.Fprintf(b, "| %*s%s%*s ", spare/2, "", cell.text, spare-spare/2, "")
		}
		b.WriteString("|\n")
	}
	b.WriteString(rule)
}
