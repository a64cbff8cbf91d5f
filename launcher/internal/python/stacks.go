package python

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// StacksVariable holds the address of an instance's end of a [StackReader].
const StacksVariable = "POLAUNCH_STACKS"

const (
	// gilTimeout is how long Python's thread gets to answer.
	gilTimeout = 2 * time.Second
	// quiet is the pause that ends a dump by the signal handler, which has no other end.
	quiet = 300 * time.Millisecond
)

// A StackReader asks a Python instance where its threads are.
//
// A process that has imported PyTorch, with our package installed, writes its pid and a newline. For
// each byte that it is then sent, a thread writes faulthandler's dump and a NUL. While C code holds the
// GIL that thread cannot, and the frames stand still. SIGWINCH, which harms no process, then has the dump written.
type StackReader struct {
	// Child is the end that the instance inherits. Close it once that has started.
	Child *os.File

	mu   sync.Mutex
	conn *net.UnixConn
	in   *bufio.Reader
	pid  int
}

// NewStackReader returns a reader that no process has answered yet.
func NewStackReader() (*StackReader, error) {
	conn, child, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	return &StackReader{Child: child, conn: conn, in: bufio.NewReaderSize(conn, 64)}, nil
}

// Close frees the agent's end.
func (r *StackReader) Close() { _ = r.conn.Close() }

// Read returns the stacks, and the line that the main thread is on. They are empty if nobody answers.
func (r *StackReader) Read() (stacks, line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.readUntilQuiet(20 * time.Millisecond)
	if first, _, _ := strings.Cut(earlier, "\n"); r.pid == 0 {
		r.pid, _ = strconv.Atoi(first)
	}
	_ = r.conn.SetDeadline(time.Now().Add(gilTimeout))
	if r.pid <= 0 {
		return "", ""
	} else if _, err := r.conn.Write([]byte{0}); err != nil {
		return "", ""
	}
	dump, err := r.in.ReadString(0)
	// The number may be hours old, or from a container's own pid namespace.
	if p := proc.Find(r.pid); os.IsTimeout(err) && dump == "" && p.Descends() && p.Signal(syscall.SIGWINCH) {
		_ = r.conn.SetDeadline(time.Now().Add(gilTimeout))
		_, _ = r.in.Peek(1)
		dump, _, _ = strings.Cut(r.readUntilQuiet(quiet), "\x00")
	}
	return formatStacks(dump)
}

func (r *StackReader) readUntilQuiet(pause time.Duration) string {
	var text strings.Builder
	for n := int64(1); n > 0; {
		_ = r.conn.SetDeadline(time.Now().Add(pause))
		n, _ = io.CopyN(&text, r.in, 1<<20)
	}
	return text.String()
}

var (
	dumpedFrame = lazyregexp.New(`(?m)^  File "(.*)", line (\d+) in (.*)$`)
	ownFile     = lazyregexp.New(`/polaunch/_\w+\.py$|^<frozen runpy>$|/runpy\.py$`)
	libraryFile = lazyregexp.New(`/(site|dist)-packages/|/lib/python3[.\d]*t?/|^<`)
)

// formatStacks rewrites faulthandler's dump as tracebacks, with their source and without our own frames.
// The line is the main thread's innermost that is not a library's.
func formatStacks(dump string) (stacks, line string) {
	var text strings.Builder
	threads := strings.Split(strings.TrimRight(dump, "\n\x00"), "\n\n")
	for i, thread := range slices.Backward(threads) { // the oldest is last
		frames, main := dumpedFrame().FindAllStringSubmatch(thread, -1), i == len(threads)-1
		if frames == nil || strings.Contains(thread, "/polaunch/_stacks.py") || !main && strings.Contains(thread, "/polaunch/_work.py") {
			continue
		}
		title := "Another thread"
		if main {
			title = "Main thread"
		}
		text.WriteString(title + " (most recent call last):\n")
		own := false
		for _, f := range slices.Backward(frames) {
			if ownFile().MatchString(f[1]) {
				continue
			}
			fmt.Fprintf(&text, "  File \"%s\", line %s, in %s\n", f[1], f[2], f[3])
			where := fmt.Sprintf("%s:%s, in %s", f[1], f[2], f[3])
			if source := sourceLine(f[1], f[2]); source != "" {
				text.WriteString("    " + source + "\n")
				where += ": " + source
			}
			if library := libraryFile().MatchString(f[1]); main && (!library || !own) {
				line, own = where, !library
			}
		}
	}
	return text.String(), line
}

func sourceLine(path, number string) string {
	n, _ := strconv.Atoi(number)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	source, _ := os.ReadFile(path)
	for line := range strings.Lines(string(source)) {
		if n--; n == 0 {
			return fmt.Sprintf("%.200s", strings.TrimSpace(line))
		}
	}
	return ""
}
