// Package inspect describes what polaunch leaves on disk: a run's folder, a
// checkpoint, an executable or a safetensors file. It only reads, and takes no lock,
// so it works on a run that is still going.
package inspect

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/printable"
	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/checkpoint"
	"github.com/polaunch/polaunch/worker/internal/report/record"
)

// Path describes whatever is at path. Its errors are of kind [fault.Input].
func Path(w io.Writer, path string) error {
	stat, err := os.Stat(path)
	if err != nil {
		return fault.Mark(fault.Input, err)
	}
	out := printer{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	switch {
	case strings.HasSuffix(path, ".safetensors"):
		err = out.tensorFile(path)
	case !stat.IsDir():
		err = out.executable(path)
	case record.Has(path, checkpoint.ManifestFile):
		err = out.checkpoint(path)
	case record.Has(path, record.SummaryFile), record.Has(path, record.MetricsFile), record.Has(path, checkpoint.Root):
		err = out.run(path)
	default:
		err = fmt.Errorf("%s is neither a run nor a complete checkpoint: it has no %s, %s or %s",
			path, record.SummaryFile, record.MetricsFile, checkpoint.ManifestFile)
	}
	return cmp.Or(fault.Mark(fault.Input, err), out.Flush())
}

func (p printer) executable(path string) error {
	e, err := replica.Load(path)
	if err != nil {
		return err
	}
	defer e.Close()
	_, err = fmt.Fprint(p, e.Report())
	return err
}

// printer lines up the cells of consecutive rows.
type printer struct{ *tabwriter.Writer }

func (p printer) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable.Line(fmt.Sprint(cell))
	}
	fmt.Fprintln(p, strings.Join(texts, "\t"))
}

// field is a row that is left out if its value is empty.
func (p printer) field(name, value string) {
	if value != "" {
		p.row(name, value)
	}
}

// heading starts a table.
func (p printer) heading(cells ...any) {
	p.row()
	p.row(cells...)
}
