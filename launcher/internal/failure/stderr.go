package failure

import (
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

const (
	tailLines = 12
	lineBytes = 400
	// staleLines is how many lines may follow an exception that still counts as the cause, unless it is uncaught and recent.
	staleLines = 300
	// An excerpt has so many lines around its exception, and from the very end.
	linesBefore, linesAfter, linesAtEnd = 3, 4, 3
)

var (
	// echo matches what Gloo, NCCL and PyTorch's store say when another rank has gone,
	// and what our own collectives say, for a program that prints its errors itself.
	echo = lazyregexp.New(`(?i)connection (closed|reset) by (remote )?peer|remote process exited|ncclRemoteError|DistNetworkError|` +
		`lost ranks? \d|ranks? \S+ on \S+ (gave up|did not arrive)`)

	// terminalCode matches colours, which Python gives a traceback on a terminal, and erasures.
	terminalCode = lazyregexp.New(`\x1b\[[0-9;]*[mK]`)
	// margin is what PyTorch, and Python for a group of exceptions, put before each line of a traceback.
	margin     = lazyregexp.New(`^(\[rank\d+\]: ?)?(  [|+] )?`)
	chained    = lazyregexp.New(`^(During handling of the above exception|The above exception was the direct cause)`)
	survivable = lazyregexp.New(`^(Exception ignored|Error in atexit|Exception in thread)`)
	outermost  = lazyregexp.New(`, in (<module>|_run_module_as_main)$`)
	errorLine  = lazyregexp.New(`^([\w.]*(Error|Exception): |terminate called |thread '.*' .*panicked at )`)
)

// Exception says where in an instance's standard error its exception stands.
type Exception struct {
	Offset int
	// Uncaught says that the traceback reaches the program's outermost frame.
	Uncaught bool
}

// ReadStderr picks the lines that explain a failure from the end of an instance's standard
// error. Those are the last, unless exit hooks or a long message have buried the exception.
// From the offset recent on, the tail is so new that the program may have been exiting ever since.
func ReadStderr(tail []byte, recent int) (control.Stderr, Exception) {
	lines, offsets := screenLines(tail)
	firstRecent, _ := slices.BinarySearch(offsets, recent+1)
	last := lines[max(len(lines)-tailLines, 0):]
	if at := lastPanic(lines); at >= 0 { // whose stacks follow its cause
		last = lines[at:min(at+tailLines, len(lines))]
	} else if t, ok := fatalTraceback(lines, firstRecent); ok {
		message := lines[t.first:min(t.first+linesAfter+1, len(lines))]
		stderr := control.Stderr{Lines: excerpt(lines, t.first, t.last), Exception: bare(message[0]), Echo: slices.ContainsFunc(message, echo().MatchString)}
		return stderr, Exception{offsets[t.last], t.uncaught}
	} else if recent := lines[max(len(lines)-staleLines, 0):]; slices.ContainsFunc(recent, errorLine().MatchString) {
		at := slices.IndexFunc(recent, errorLine().MatchString)
		last = excerpt(recent, at, at)
	}
	return control.Stderr{Lines: last, Echo: slices.ContainsFunc(last, echo().MatchString)}, Exception{}
}

// screenLines returns the lines that are not empty, as a terminal would leave them, and where each ends.
func screenLines(tail []byte) (lines []string, offsets []int) {
	offset := 0
	for line := range strings.Lines(string(tail)) {
		offset += len(line)
		line = strings.TrimRight(line, "\r\n ")
		line = terminalCode().ReplaceAllString(line[strings.LastIndexByte(line, '\r')+1:], "")
		if len(line) > lineBytes {
			line = strings.ToValidUTF8(line[:lineBytes], "") + "..."
		}
		if bare(line) != "" {
			lines, offsets = append(lines, line), append(offsets, offset)
		}
	}
	return lines, offsets
}

func bare(line string) string { return line[len(margin().FindString(line)):] }

func lastPanic(lines []string) int {
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return i
		}
	}
	return -1
}

// traceback gives the lines that name the first and the last exception of one chain.
type traceback struct {
	first, last          int
	uncaught, survivable bool
}

// fatalTraceback finds Python's report of the exception that ended the program: the last
// that reaches the outermost frame, or else the last that Python does not say it survived.
func fatalTraceback(lines []string, firstRecent int) (fatal traceback, found bool) {
	var t traceback
	for i := 0; i < len(lines); i++ {
		header := bare(lines[i])
		if !strings.HasSuffix(header, "Traceback (most recent call last):") || strings.HasPrefix(header, " ") || strings.HasPrefix(header, "Original ") {
			continue
		}
		frames, before := i+1, bare(lines[max(i-1, 0)])
		end := slices.IndexFunc(lines[frames:], func(line string) bool { return !strings.HasPrefix(bare(line), " ") })
		if end < 0 {
			break
		}
		if !chained().MatchString(before) || t.last == 0 {
			t = traceback{first: frames + end, survivable: survivable().MatchString(before)}
		}
		t.last, t.uncaught = frames+end, outermost().MatchString(lines[frames])
		stale := len(lines)-t.last > staleLines && (!t.uncaught || t.last < firstRecent)
		if !t.survivable && !stale && (t.uncaught || !fatal.uncaught) {
			fatal, found = t, true
		}
		i = t.last - 1
	}
	return fatal, found
}

// excerpt shows a chain's first exception, the lines around its last, and the end.
func excerpt(lines []string, first, last int) (shown []string) {
	if len(lines)-first <= tailLines {
		return lines[max(len(lines)-tailLines, 0):]
	}
	skipped := false
	for i, line := range lines {
		if i == first || last-linesBefore <= i && i <= last+linesAfter || i >= len(lines)-linesAtEnd {
			if skipped && shown != nil {
				shown = append(shown, "...")
			}
			shown, skipped = append(shown, line), false
		} else {
			skipped = true
		}
	}
	return shown
}
