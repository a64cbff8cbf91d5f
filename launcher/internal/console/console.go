// Package console puts the instances' output on the user's screen and in log files.
//
// Nothing waits for a line to end, so prompts and progress bars show at once.
// Lines still stay whole: a stream that has begun one holds the screen until it
// ends it, and the others queue. Only when they have waited too long is the line
// broken. With one instance and no tags, every byte passes unchanged.
package console

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/term"

	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// Options say where output goes.
type Options struct {
	Stdout, Stderr io.Writer
	Tag            bool
	// Show filters what reaches Stdout and Stderr; nil shows all.
	Show func(instance, local, stream int) bool
	// LogDir, if set, gets attempt-A/instance-I.log with both streams of each instance.
	LogDir string
	// Failed is told of the first error in writing to each destination.
	Failed func(error)
}

// Console takes the output of one attempt after another. It is safe for concurrent use.
type Console struct {
	Options
	screens [2]*screen // the same, if both streams lead to one file

	mu        sync.Mutex
	attempt   int
	instances []*instance
}

type instance struct {
	plan.Instance
	sources [2]*source
	log     *os.File
	tail    []byte
}

// New returns a console that waits for [Console.Begin].
func New(o Options) *Console {
	c := &Console{Options: o}
	c.screens[0] = newScreen(o.Stdout, o.Failed)
	c.screens[1] = c.screens[0]
	if !sameFile(o.Stdout, o.Stderr) {
		c.screens[1] = newScreen(o.Stderr, o.Failed)
	}
	return c
}

// Size returns the size of the terminal that w is, if it is one.
func Size(w io.Writer) (size control.Resize, ok bool) {
	f, ok := w.(*os.File)
	if !ok {
		return size, false
	}
	columns, rows, err := term.GetSize(int(f.Fd()))
	return control.Resize{Columns: columns, Rows: rows}, err == nil
}

// Window returns the size of the user's terminal, or zero.
func (c *Console) Window() control.Resize {
	size, ok := Size(c.Stderr)
	if !ok {
		size, _ = Size(c.Stdout)
	}
	return size
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) os.FileInfo {
		f, _ := w.(*os.File)
		info, _ := f.Stat()
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// Begin starts an attempt. Output of any other is dropped from now on.
func (c *Console) Begin(attempt int, p plan.Plan) (err error) {
	c.End()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempt, c.instances = attempt, nil
	for _, place := range p.Instances {
		in := &instance{Instance: place}
		tag := ""
		if c.Tag {
			tag = fmt.Sprintf("[%s:%d] ", place.Host, place.Index)
		}
		in.sources = [2]*source{{tag: tag}, {tag: tag}}
		if !c.Tag && len(p.Instances) == 1 && c.screens[0] == c.screens[1] {
			in.sources[1] = in.sources[0] // a lone instance may interrupt itself, as it would with no launcher
		}
		c.instances = append(c.instances, in)
		if c.LogDir != "" {
			if in.log, err = createLog(c.LogDir, attempt, place.Index); err != nil {
				return fmt.Errorf("--log-dir: %w", err)
			}
		}
	}
	return nil
}

func createLog(dir string, attempt, instance int) (*os.File, error) {
	dir = filepath.Join(dir, fmt.Sprint("attempt-", attempt))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(dir, fmt.Sprintf("instance-%d.log", instance)))
}

// Write takes a piece of output. It blocks while the user's side does.
func (c *Console) Write(chunk control.Chunk) {
	in := c.record(chunk)
	if in != nil && (c.Show == nil || c.Show(in.Index, in.LocalIndex, chunk.Stream)) {
		c.screens[chunk.Stream-1].write(in.sources[chunk.Stream-1], chunk.Data)
	}
}

func (c *Console) record(chunk control.Chunk) *instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	if chunk.Attempt != c.attempt || c.instances == nil {
		return nil
	}
	in := c.instances[chunk.Instance]
	if chunk.Stream == 2 {
		in.tail = keepTail(in.tail, chunk.Data)
	}
	if in.log != nil {
		if _, err := in.log.Write(chunk.Data); err != nil {
			_, in.log = in.log.Close(), nil
			c.Failed(err)
		}
	}
	return in
}

// Tail returns the last lines of an instance's standard error, shown or not.
func (c *Console) Tail(instance int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return lastLines(c.instances[instance].tail)
}

// MakeRoom ends an unfinished line on standard error, for a message of the launcher's own.
func (c *Console) MakeRoom() { c.screens[1].makeRoom() }

// Entered says that the user has ended a line at the terminal. Its echo has moved
// the cursor, so a prompt that was unfinished is so no longer.
func (c *Console) Entered() {
	for _, s := range c.screens {
		s.entered()
	}
}

// End writes all that is queued and closes the attempt's log files.
func (c *Console) End() {
	for _, s := range c.screens {
		s.flush()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, in := range c.instances {
		_, in.log = in.log.Close(), nil
	}
}
