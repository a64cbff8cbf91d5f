package data

import (
	"fmt"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func TestThousandsPoints(t *testing.T) {
	table := func(cells ...string) string {
		return generated("x;y", func(i int) string { return fmt.Sprint(cycle(cells...)(i), ";", i%2) })
	}
	for _, c := range []struct {
		cells []string
		mean  float64
		note  bool
	}{
		{[]string{"850", "1.150", "900", "2.100"}, 1250, false},
		{[]string{"1.000", "1.001.000"}, 501000, false},
		{[]string{"1.000", "2.000,5"}, 1500.25, false},
		{[]string{"850", "1.125", "900", "0.875"}, 438, false},
		{[]string{"999", "1.125", "999", "2.875"}, 500.5, true},
		{[]string{"1.125", "2.875"}, 2, true},
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", table(c.cells...))})
		mean, note := train.Schema().Columns[0].Scale.Mean, strings.Contains(fmt.Sprint(train.Notes()), "as a decimal point")
		if fmt.Sprintf("%.3f", mean) != fmt.Sprintf("%.3f", c.mean) || note != c.note {
			t.Errorf("%q: got the mean %v and the notes %q, want %v", c.cells, mean, train.Notes(), c.mean)
		}
	}
	sorted := "x;y\n" + strings.Repeat("850;0\n900;1\n", 200) + strings.Repeat("1.169;0\n", 3)
	if _, err := Load(Spec{Train: write(t, "t.csv", sorted)}, Requirements{}, nil); err == nil || !strings.Contains(err.Error(), "separate thousands") {
		t.Errorf("points that start far down: got %v", err)
	}
}

func TestUnitsWithDecimalCommas(t *testing.T) {
	read := func(mark string) string {
		weight := func(i int) string { return fmt.Sprint(50+i, mark, []string{"3", "125"}[i%2], " kg") }
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", generated("x;z;y", func(i int) string { return fmt.Sprint(weight(i), ";", i%7, ";", weight(2*i+i%3)) }))})
		return fmt.Sprint(train.Schema().Features, train.Schema().Scale, show(train))
	}
	if comma, point := read(","), read("."); comma != point || comma[0] != '2' {
		t.Errorf("got %.90s, want %.90s", comma, point)
	}
}

func TestShortFileIsReadAsTheTrainingFileWas(t *testing.T) {
	for _, c := range []struct {
		cells       []string
		short, same string
	}{
		{[]string{"0,125", "2,500"}, "1,500", "1.5"},
		{[]string{"0,125", "2,500"}, "1.125", "1.1250"},
		{[]string{"850", "1.150", "900"}, "1.169", "1169"},
		{[]string{"850", "1,150", "900"}, "1,169", "1169"},
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.tsv", generated("x\tz\ty", func(i int) string { return fmt.Sprint(cycle(c.cells...)(i), "\t", i%7, "\t", i%2) }))})
		read := func(text string) string {
			return must.Get(LoadInference("new", []byte("x\tz\n"+text+"\t1\n"), Spec{}, train.Schema(), nil, nil)).about.Fingerprint
		}
		if read(c.short) != read(c.same) {
			t.Errorf("after %q, %s is not read as %s", c.cells, c.short, c.same)
		}
	}
}
