package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
)

func runLocally(t *testing.T, o Options, ranks int) (string, error) {
	t.Helper()
	w, err := collective.Local(ranks)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	var out bytes.Buffer
	err = w.Each(func(g *collective.Group) error { return o.run(t.Context(), g, "shm", &out) })
	return out.String(), err
}

func TestEveryCollectivePassesItsCheck(t *testing.T) {
	for i, name := range Names() {
		o, err := Parse(name, "", "", true)
		if err != nil {
			t.Fatal(err)
		}
		if o.Private = i%2 == 0; name != "barrier" {
			o.Sizes = []int{4, 72_000}
		}
		out, err := runLocally(t, o, 3)
		lines := strings.Split(strings.TrimSpace(out), "\n")
		if err != nil || len(lines) != len(o.Sizes) {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		var r result
		if err := json.Unmarshal([]byte(lines[len(lines)-1]), &r); err != nil {
			t.Fatal(err)
		}
		if r.Bytes != slices.Max(o.Sizes) || r.MedianMicros <= 0 || r.Algorithm == "" || r.Transport != "shm" {
			t.Errorf("%s printed %s", name, out)
		}
	}
}

func TestAWrongResultIsNotTimed(t *testing.T) {
	s := subjects["allreduce"]
	s.call = func(context.Context, *buffers) error { return nil }
	data := make([]float32, 8)
	if err := s.check(t.Context(), &buffers{in: data, out: data, ranks: 2}); fault.KindOf(err) != fault.Permanent {
		t.Errorf("got %v", err)
	}
}

func TestParse(t *testing.T) {
	o, err := Parse("All-Reduce", "1024, 1MiB,2kb", "Private", false)
	if err != nil || o.Collective != "allreduce" || !o.Private || !slices.Equal(o.Sizes, []int{1024, 1 << 20, 2000}) {
		t.Errorf("got %+v, %v", o, err)
	}
	for want, args := range map[string][3]string{
		"did you mean allreduce": {"alreduce", "", ""},
		`"1" is not a size`:      {"reduce", "1,5G", ""},
		`"" is not a size`:       {"reduce", "1024,", ""},
		`"1PB" is not a size`:    {"reduce", "1PB", ""},
		"neither shared":         {"reduce", "", "pinned"},
		"barrier has no size":    {"barrier", "8", ""},
	} {
		if _, err := Parse(args[0], args[1], args[2], false); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}
