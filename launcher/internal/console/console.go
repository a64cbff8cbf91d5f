package console

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/polaunch/polaunch/internal/rawfd"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Options say where the streams lead.
type Options struct {
	Stdout, Stderr io.Writer
	Tag            bool
	// Show filters what reaches Stdout and Stderr; nil shows all.
	Show func(instance, local, stream int) bool
	// LogDir, if set, gets a folder for the job: see [Console.OpenLogs].
	LogDir string
	// Stdin, if not nil, goes to the instance StdinInstance.
	Stdin         *os.File
	StdinInstance int
	// Record, if not nil, keeps all output, hidden or not.
	Record *jobs.Recorder
}

// Console takes the output of one attempt after another. It is safe for concurrent use.
type Console struct {
	Options
	// Failed delivers the first error in writing the output.
	Failed chan error

	screens  [2]*screen // the same, if both streams lead to one file
	messages *messages
	input    *input
	logs     string // the job's folder in LogDir

	mu        sync.Mutex
	instances map[int]*instance
	agents    map[*wire.Peer]bool
}

type instance struct {
	attempt int
	host    string
	shown   [2]bool
	sources [2]*source
	log     *os.File
}

// New returns a console that waits for agents to call [Console.Serve].
func New(o Options) *Console {
	c := &Console{Options: o, Failed: make(chan error, 1), instances: map[int]*instance{}, agents: map[*wire.Peer]bool{}}
	c.screens[0] = newScreen(o.Stdout, c.fail)
	c.screens[1] = c.screens[0]
	if !sameFile(o.Stdout, o.Stderr) {
		c.screens[1] = newScreen(o.Stderr, c.fail)
	}
	c.messages, c.input = newMessages(c.screens[1], o.Record), newInput(o.Stdin)
	return c
}

func (c *Console) fail(err error) {
	select {
	case c.Failed <- err:
	default:
	}
}

// terminalSize returns the size of the terminal that w is, if it is one.
func terminalSize(w io.Writer) (size control.Resize, ok bool) {
	f, ok := w.(*os.File)
	if !ok {
		return size, false
	}
	err := rawfd.Use(f, func(fd int) (err error) {
		size.Columns, size.Rows, err = term.GetSize(fd)
		return err
	})
	return size, err == nil
}

// window returns the size of the user's terminal, or zero.
func (c *Console) window() control.Resize {
	size, ok := terminalSize(c.Stderr)
	if !ok {
		size, _ = terminalSize(c.Stdout)
	}
	return size
}

// Resized tells the agents the terminal's new size.
func (c *Console) Resized() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for agent := range c.agents {
		agent.Notify(c.window())
	}
}

func sameFile(a, b io.Writer) bool {
	stat := func(w io.Writer) os.FileInfo {
		f, _ := w.(*os.File)
		info, _ := f.Stat()
		return info
	}
	return os.SameFile(stat(a), stat(b))
}

// Serve answers an agent's output link. It blocks while the user's side does.
func (c *Console) Serve(m wire.Message) {
	switch body := m.Body.(type) {
	case control.OpenStreams:
		m.Reply(c.open(m.Peer(), body))
	case control.Output:
		for _, chunk := range body.Chunks {
			c.write(chunk)
		}
		m.Reply(nil, nil)
	case control.PeekInput:
		go func() {
			data := c.input.peek()
			if c.input.typed && bytes.HasSuffix(data, []byte("\n")) {
				c.screens[0].entered()
				c.screens[1].entered()
			}
			m.Reply(control.PeekInput{Data: data}, nil)
		}()
	case control.ConsumeInput:
		c.input.consume(body.Bytes)
		m.Reply(nil, nil)
	default:
		m.Refuse()
	}
}

// open begins an attempt of some instances. Their output of any other is dropped from now on.
func (c *Console) open(agent *wire.Peer, o control.OpenStreams) (streams control.Streams, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.agents[agent] = true
	streams.Terminal, streams.Window = [2]bool{c.screens[0].terminal, c.screens[1].terminal}, c.window()
	for _, place := range o.Instances {
		in, tag := &instance{attempt: o.Attempt, host: place.Host}, ""
		if c.Tag {
			tag = fmt.Sprintf("[%s:%d] ", place.Host, place.Index)
		}
		for i := range in.sources {
			in.sources[i], in.shown[i] = &source{tag: tag}, c.Show == nil || c.Show(place.Index, place.LocalIndex, i+1)
		}
		if in.log, err = c.createLog(o.Attempt, place.Index); err != nil {
			return streams, err
		}
		if old := c.instances[place.Index]; old != nil {
			_ = old.log.Close()
		}
		c.instances[place.Index] = in
		streams.Instances = append(streams.Instances, control.InstanceStreams{
			Merged:   c.screens[0] == c.screens[1] && in.shown[0] == in.shown[1],
			TagWidth: len(tag),
			Stdin:    c.Stdin != nil && place.Index == c.StdinInstance,
		})
	}
	return streams, nil
}

func (c *Console) write(chunk control.Chunk) {
	if in, i := c.record(chunk), chunk.Stream-1; in != nil && in.shown[i] {
		c.screens[i].write(in.sources[i], chunk.Data)
	}
}

func (c *Console) record(chunk control.Chunk) *instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.instances[chunk.Instance]
	if in == nil || in.attempt != chunk.Attempt {
		return nil
	}
	c.Record.Write(jobs.Chunk{Instance: chunk.Instance, Host: in.host, Stream: chunk.Stream, Data: chunk.Data})
	if in.log != nil {
		if _, err := in.log.Write(chunk.Data); err != nil {
			_, in.log = in.log.Close(), nil
			c.fail(err)
		}
	}
	return in
}

// Messages returns the writer for polaunch's own messages. It never blocks for long.
func (c *Console) Messages() io.Writer { return c.messages }

// Close writes all that is queued, keeps the report of a failed job with the logs, and leaves
// room for it on the screen. It returns when the reader of Stderr could take the report.
func (c *Console) Close(report string) {
	c.input.close()
	c.mu.Lock()
	for _, in := range c.instances {
		_, in.log = in.log.Close(), nil
	}
	c.mu.Unlock()
	c.keepReport(report)
	c.messages.close()
	c.screens[0].flush()
	c.screens[1].flush()
	if report == "" {
		return
	}
	c.screens[1].interject(nil)
	if f, ok := c.Stderr.(*os.File); ok {
		for !await(f, unix.POLLOUT) {
		}
	}
}

// await reports whether a file gets ready, or fails, within [inputCheck]. The file's Close waits for it.
func await(f *os.File, events int16) bool {
	for {
		var n int
		err := rawfd.Use(f, func(fd int) (err error) {
			n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, int(inputCheck.Milliseconds()))
			return err
		})
		if !errors.Is(err, unix.EINTR) {
			return n > 0 || err != nil
		}
	}
}
