package trace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
)

func TestTrace(t *testing.T) {
	start := time.Unix(1e9, 0)
	sent := &Timeline{Replica: 2, Instance: 1, Host: `a"b`}
	sent.KeepSpans(spanBudget / 2)
	for i, phase := range []Phase{Input, Compute, Compute} {
		sent.Add(phase, 7, start.Add(time.Duration(i)*time.Millisecond), 1500*time.Nanosecond)
	}
	got := &Timeline{}
	err := json.Unmarshal(must.Get(json.Marshal(sent)), got)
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
