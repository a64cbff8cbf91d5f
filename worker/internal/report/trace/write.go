package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// Write writes the timelines in the Trace Event Format, with a process for each
// instance and a thread for each replica. Time starts at the first span.
func Write(w io.Writer, timelines []*Timeline) error {
	origin := int64(math.MaxInt64)
	for _, t := range timelines {
		for _, span := range t.Spans {
			origin = min(origin, span.Start)
		}
	}
	out := bufio.NewWriterSize(w, 256<<10)
	fmt.Fprint(out, `{"displayTimeUnit":"ms","traceEvents":[`)
	for i, t := range timelines {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		t.write(out, origin)
	}
	fmt.Fprintln(out, "\n]}")
	return out.Flush()
}

func (t *Timeline) write(out io.Writer, origin int64) {
	// Viewers give the id 0 to the kernel's idle task, so ids start at 1.
	track := fmt.Sprintf(`"pid":%d,"tid":%d`, t.Instance+1, t.Replica+1)
	process, _ := json.Marshal(fmt.Sprintf("instance %d on %s", t.Instance, t.Host)) // a string cannot fail
	thread := fmt.Sprintf("replica %d", t.Replica)
	if t.Dropped > 0 {
		thread += fmt.Sprintf(" (%d later spans left out)", t.Dropped)
	}
	fmt.Fprintf(out, "\n"+`{"ph":"M",%s,"name":"process_name","args":{"name":%s}},`, track, process)
	fmt.Fprintf(out, "\n"+`{"ph":"M",%s,"name":"thread_name","args":{"name":%q}}`, track, thread)
	for _, span := range t.Spans {
		fmt.Fprintf(out, ",\n"+`{"ph":"X",%s,"name":%q,"ts":%.3f,"dur":%.3f,"args":{"step":%d}}`,
			track, span.Phase, float64(span.Start-origin)/1e3, float64(span.Length)/1e3, span.Step)
	}
}
