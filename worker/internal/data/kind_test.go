package data

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
)

// generated returns a table of 120 rows with the given columns.
func generated(header string, row func(i int) string) string {
	text := header + "\n"
	for i := range 120 {
		text += row(i) + "\n"
	}
	return text
}

func cycle(words ...string) func(int) string {
	return func(i int) string { return words[i%len(words)] }
}
func printed(format string, f func(i int) int) func(int) string {
	return func(i int) string { return fmt.Sprintf(format, f(i)) }
}
func counting(i int) int  { return i }
func scattered(i int) int { return i * i * 7919 % 100_003 }

func TestKinds(t *testing.T) {
	day := func(layout string) func(int) string {
		return func(i int) string { return time.Date(2024, 1, 1+i, i%5, 0, 0, 0, time.UTC).Format(layout) }
	}
	for _, c := range []struct {
		name string
		cell func(int) string
		want string // the kind, and the inputs that it gives
	}{
		{"price", printed("%d", scattered), "number 1"},
		{"price", printed(`"$%d,000.50"`, func(i int) int { return i + 1 }), "number 1"},
		{"weight", printed("%d kg", scattered), "number 1"},
		{"year", printed("%d", func(i int) int { return 1900 + i }), "number 1"},
		{"size", cycle("1", "2.5", "NA", "?", "", "7"), "number 2"},
		{"size", func(i int) string { return cycle(fmt.Sprint(scattered(i)), fmt.Sprint(i), "unknown")(i) }, "number 2"},
		{"rooms", cycle("1", "2", "2.0", "3+"), "category 3"},
		{"ok", cycle("True", "FALSE", "yes"), "boolean 1"},
		{"ok", cycle("Yes", "No", "No phone"), "category 3"},
		{"town", cycle("Leeds", "leeds.", "York", ""), "category 3"},
		{"shop_id", cycle("7", "9", "31"), "category 3"},
		{"at", day(time.DateOnly), "time 3"},
		{"at", day("02/01/2006 15:04"), "time 5"},
		{"at", day("Jan 2 2006"), "time 3"},
		{"n", printed("%d", counting), "id 0"},
		{"n", printed("%d", func(i int) int { return 5000 + i*7%149 }), "id 0"},
		{"CustomerId", printed("%d", scattered), "id 0"},
		{"order", printed("A-%d", scattered), "id 0"},
		{"name", printed("car %d", func(i int) int { return i % 100 }), "text 0"},
		{"version", cycle("2"), "constant 0"},
		{"version", cycle("two"), "constant 0"},
		{"notes", cycle(""), "constant 0"},
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", generated(c.name+",x,y", func(i int) string { return fmt.Sprint(c.cell(i), ",", i%7, ",", i%2) }))})
		s := train.Schema()
		column := s.Columns[0]
		if got := fmt.Sprint(column.Kind, " ", s.Features-1); got != c.want || column.Reason == "" || column.LeftOut != (len(train.Notes()) == 1 && column.MissingWords == nil) {
			t.Errorf("%s, such as %s: got %s (%s) and the notes %q, want %s", c.name, c.cell(1), got, column.Reason, train.Notes(), c.want)
		}
	}
}

func TestTasks(t *testing.T) {
	for _, c := range []struct {
		name       string
		cell       func(int) string
		regression bool
	}{
		{"price", printed("%d", scattered), true},
		{"stars", cycle("1", "1.5", "2"), true},
		{"rings", printed("%d", func(i int) int { return 1 + i*i/700 }), true},
		{"grade", cycle("3", "4", "5", "8"), false},
		{"letter", printed("%d", func(i int) int { return i % 26 }), false},
		{"class", printed("%d", func(i int) int { return i * i / 700 }), false},
		{"sign", cycle("-0.5", "0.5"), false},
		{"kind", cycle("1", "2", "other"), false},
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", generated("x,"+c.name, func(i int) string { return fmt.Sprint(i%7, ",", c.cell(i)) }))})
		if s := train.Schema(); s.Regression != c.regression || s.Regression == (s.Classes != nil) {
			t.Errorf("%s: got %+v", c.name, s)
		}
	}
}

func TestSpellingsGiveTheSameSamples(t *testing.T) {
	table := func(header, format, layout, yes, no, missing string) string {
		return generated(header, func(i int) string {
			at := time.Date(2024, 1, 1+i, i%24, 0, 0, 0, time.UTC).Format(layout)
			return fmt.Sprintf(format, cycle("1.5", missing, "30")(i), cycle("oak", "ash", "elm", missing)(i), cycle(yes, no)(i), at, i%2, i)
		})
	}
	clean := table("size,tree,ok,at,y", "%s,%s,%s,%s,%[5]d%.0[4]s", time.DateTime, "True", "False", "")
	want, _ := mustLoad(t, Spec{Train: write(t, "t.csv", clean)})
	for _, text := range []string{
		table("size,tree,ok,at,y,id", "%s,%s,%s,%s,%d,%d", time.RFC3339, "1", "0", "NaN"),
		table("size tree ok at y id", "%s '%s' %s '%s' %d.0 %d", "2.1.2006 15:04", "yes", "no", "?"),
		table("# size tree ok at y id", "%8s %8s %6s  \"%s\" %d %4d", "1/2/2006 3:04 PM", "TRUE", "FALSE", "NA"),
		strings.ToUpper(table("size;tree;ok;at;y;id", "%s;%s;%s;%s;%d;r%d", "2 Jan 2006 15:04", "true", "false", "null")),
	} {
		if got, _ := mustLoad(t, Spec{Train: write(t, "t.csv", text), Label: "y"}); got.Fingerprint() != want.Fingerprint() {
			t.Errorf("%.90q gives %+v", text, got.Schema())
		}
	}
}

func TestFormat2(t *testing.T) {
	var schema Schema
	must.Do(t, json.Unmarshal([]byte(sample(t, "schema-2.json")), &schema))
	set := must.Get(infer(write(t, "new.csv", "tree,size,from,to,price\nASH,4,2024-01-07 06:00,2024-01-07 06:01,300\nfig,unknown,,,\n"), schema))
	if got, want := show(set), "[1 0 1 1 0 1 0 1 1 0 0 1 0 0 0 0 1 0 0 0] [2 NaN]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCodesAndRowsWithoutALabel(t *testing.T) {
	path := write(t, "t.csv", "7,5,a\n9,6,\n7,5,b\n8,4,a\n")
	train, test := mustLoad(t, Spec{Train: path, Test: write(t, "u.csv", "8,4,b\n3,4,c\n"), Categorical: []string{"1"}, Ignore: []string{"2"}})
	if got := show(train) + show(test); got != "[1 0 1 0 0 1] [0 1 0][0 1 0 0] [1 -2]" {
		t.Errorf("got %s", got)
	}
	if notes := fmt.Sprint(train.Notes(), test.Notes()); !strings.Contains(notes, "t.csv:2: column 3: the label is missing; leaving out 1 row") || !strings.Contains(notes, `"c" is not among`) {
		t.Errorf("got %s", notes)
	}
}

func TestTheNoticeQuotesALabelThatIsTakenAsMissing(t *testing.T) {
	train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", generated("x,region", func(i int) string { return fmt.Sprint(i%7, ",", cycle("EU", "NA", "AS")(i)) }))})
	if notes := fmt.Sprint(train.Notes()); !strings.Contains(notes, `"NA" stands for a missing one (if it is a class, rename it); leaving out 40 rows`) {
		t.Errorf("got %s", notes)
	}
}

func TestSplitKeepsTheMixOfClasses(t *testing.T) {
	all, _ := mustLoad(t, Spec{Train: write(t, "t.csv", generated("x,y", func(i int) string { return fmt.Sprint(i, ".5,", min(i/30, 1)) }))})
	train, validation, err := all.Split(0.1, 1, nil)
	must.Do(t, err)
	rows := slices.Sorted(slices.Values(slices.Concat(train.rows, validation.rows)))
	if got := show(validation); !strings.HasSuffix(got, "[0 0 0 1 1 1 1 1 1 1 1 1]") || len(slices.Compact(rows)) != 120 || train.Len() != 108 {
		t.Errorf("got %d rows to train on, and %s", train.Len(), got)
	}
}

func TestTokens(t *testing.T) {
	ids := []uint16{50256, 1, 2, 300, 4, 5, 6}
	raw := string(must.Get(binary.Append(nil, binary.LittleEndian, ids)))
	llmc := func(count uint32) string {
		return string(must.Get(binary.Append(nil, binary.LittleEndian, [256]uint32{20240520, 1, count}))) + raw
	}
	const header = "{'descr': '<u2', 'fortran_order': False, 'shape': (7,), }\n"
	const read = "50257 [300 4 5 50256 1 2] [4 5 6 1 2 300]"
	for _, c := range []struct{ content, tokens, want string }{
		{"abcdefghi", "", "256 [100 101 102 97 98 99] [101 102 103 98 99 100]"},
		{raw, "uint16", read},
		{llmc(7), "", read},
		{"\x93NUMPY\x01\x00" + string([]byte{byte(len(header)), 0}) + header + raw, "", read},
		{raw, "bytes", "256 [0 2 0 80 196 1] [2 0 44 196 1 0]"},
		{raw, "", "set data.tokens to uint16"},
		{raw + "x", "uint16", "cut short"},
		{raw + "xx", "uint32", "below the vocabulary's"},
		{llmc(8), "", "cut short"},
		{llmc(6), "", "more tokens than its header says"},
		{"abc", "", "has 3 tokens, and one sample with a context of 3 needs 4"},
	} {
		sets, err := Load(Spec{Train: write(t, "train.gz", c.content), Tokens: c.tokens}, Requirements{Context: 3}, nil)
		got := fmt.Sprint(err)
		if err == nil {
			inputs, targets := make([]int32, 6), make([]int32, 6)
			sets.Train.Tokens(inputs, targets, []int{1, 0})
			got = fmt.Sprint(sets.Train.Schema().Vocabulary, inputs, targets)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.20q as %q: got %s, want %s", c.content, c.tokens, got, c.want)
		}
	}
}
