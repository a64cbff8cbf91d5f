package trace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

func TestTrace(t *testing.T) {
	start := time.Unix(1e9, 0)
	sent := &Timeline{Replica: 2, Instance: 1, Host: `a"b`}
	sent.KeepSpans(spanBudget / 2)
	for i, phase := range []Phase{Input, Compute, Compute} {
		sent.Add(phase, 7, start.Add(time.Duration(i)*time.Millisecond), 1500*time.Nanosecond)
	}
	got, err := Decode(sent.Encode())
	if err != nil || got.Totals[Compute] != 3*time.Microsecond {
		t.Fatalf("got %+v, %v", got, err)
	}
	var file bytes.Buffer
	var trace struct {
		TraceEvents []struct {
			Ph, Name string
			Tid      int
			Ts, Dur  float64
			Args     map[string]any
		}
	}
	if err := Write(&file, []*Timeline{got, {}}); err != nil || json.Unmarshal(file.Bytes(), &trace) != nil {
		t.Fatalf("got %s, %v", &file, err)
	}
	const want = `[{M process_name 3 0 0 map[name:instance 1 on a"b]} {M thread_name 3 0 0 map[name:replica 2 (1 later spans left out)]} ` +
		`{X input 3 0 1.5 map[step:7]} {X compute 3 1000 1.5 map[step:7]}]`
	if events := fmt.Sprint(trace.TraceEvents[:4]); events != want {
		t.Errorf("got %s", events)
	}
}

func TestSpansOfATrackNeverCross(t *testing.T) {
	line := &Timeline{}
	line.KeepSpans(spanBudget / 3)
	for _, at := range []int64{0, 1900, 9000} {
		line.Add(Compute, 1, time.Unix(1e9, at), 2*time.Microsecond)
	}
	var file bytes.Buffer
	var trace struct{ TraceEvents []struct{ Ts, Dur float64 } }
	if err := Write(&file, []*Timeline{line}); err != nil || json.Unmarshal(file.Bytes(), &trace) != nil {
		t.Fatalf("got %s, %v", &file, err)
	}
	if spans := fmt.Sprint(trace.TraceEvents[2:]); spans != "[{0 2} {2 2} {9 2}]" {
		t.Errorf("got %s", spans)
	}
}
