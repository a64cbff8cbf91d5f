package data

import (
	"fmt"
	"strings"
	"testing"
)

func TestMeasurementsAndNamesDoNotBecomeClasses(t *testing.T) {
	load := func(task string, label func(int) string) (Sets, error) {
		table := generated("x,y", func(i int) string { return fmt.Sprint(i%7, ",", label(i)) })
		return Load(Spec{Train: write(t, "t.csv", table), Task: task}, Requirements{}, nil)
	}
	sets, err := load(Auto, printed("%d.5 kg", counting))
	if err != nil {
		t.Fatal(err)
	}
	if s := sets.Train.Schema(); !s.Regression || s.Scale.Mean != 60 || s.Baseline[0] != 60 {
		t.Errorf("weights in kg gave %+v", s)
	}
	for want, label := range map[string]func(int) string{
		"nearly all different":      printed("guest %d", counting),
		`"unknown" is not a number`: func(i int) string { return cycle(fmt.Sprint(900+50*(i%41)), fmt.Sprint(900+50*(i%41)), "unknown")(i) },
	} {
		if _, err := load(Auto, label); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for task, label := range map[string]func(int) string{Auto: cycle("1 kg", "2 kg", "5 kg"), Classification: printed("guest %d", counting)} {
		if sets, err := load(task, label); err != nil || sets.Train.Schema().Regression {
			t.Errorf("labels such as %s are not classes: %v", label(0), err)
		}
	}
}
