package csvfile

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

const clean = "a,b,name\n1.5,-2,x\n30,4,né\n"

// read returns the rows of a table with numbers in a and b, and text in name.
func read(content string, names ...string) (string, error) {
	file, err := input.FromBytes("t.csv", []byte(content))
	if err != nil {
		return "", err
	}
	r, err := New(file, Options{})
	if err != nil {
		return "", err
	}
	if names == nil {
		names = []string{"a", "b", "name"}
	}
	var rows []any
	for r.Next() {
		for i, name := range names {
			column, err := r.Column(name)
			var cell any
			if err == nil && i < 2 {
				cell, err = r.Number(column)
			} else if err == nil {
				cell, err = r.Text(column)
			}
			if err != nil {
				return "", err
			}
			rows = append(rows, cell)
		}
	}
	return fmt.Sprint(rows), r.Err()
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func forms() map[string]string {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(swap(",", "\t", "\n", "\r\n"))
	return map[string]string{
		"clean":               clean,
		"gzip":                gzipped(clean),
		"byte order mark":     "\ufeff" + clean,
		"UTF-16 with tabs":    utf16,
		"CRLF":                swap("\n", "\r\n"),
		"CR":                  swap("\n", "\r"),
		"no final newline":    strings.TrimSpace(clean),
		"semicolons":          swap(",", ";"),
		"decimal comma":       swap(",", ";", ".", ","),
		"spaces":              swap(",", " , "),
		"quotes":              `"a", "b", "name"` + "\n" + `"1.5","-2","x"` + "\n" + `"3e1","+4.0","né"`,
		"empty rows":          swap("\n", "\n,,\n  \n\n"),
		"empty last columns":  swap("\n", ",,\n"),
		"letter case":         swap("a,b,name", "A,B,Name"),
		"title":               "Results, final,\n,,\n" + clean,
		"sep line":            "sep=;\n" + swap(",", ";"),
		"split accents":       swap("é", "e\u0301"),
		"single quotes":       "'a','b','name'\n1.5,-2,'x'\n'30',4,'né'\n",
		"single spaces":       swap(",", " "),
		"aligned":             "   a    b  name\n 1.5   -2     x\n30.0    4    né\n",
		"fixed widths":        "    a  b                  at name     town\n0 1.5 -2 2024-03-01 14:30:00    x Old Town\n1  30  4 2024-03-02 09:00:00   né    Leeds\n",
		"ruled":               "a   | b  | name\n----|----|-----\n1.5 | -2 | x\n30  | 4  | né\n",
		"savetxt":             "# a b name\n1.500e+00 -2.000e+00 x\n3.000e+01 4.000e+00 né\n# the end\n",
		"savetxt with commas": "# " + clean,
		"R's write.table":     `"a" "b" "name"` + "\n" + `"1" 1.5 -2 "x"` + "\n" + `"2" 30 4 "né"`,
		"other columns":       "name,note,b,a\nx,\"two\nlines\",-2,1.5\nné,,4,30\n",
	}
}

func TestFormsReadAlike(t *testing.T) {
	for name, content := range forms() {
		if got, err := read(content); got != "[1.5 -2 x 30 4 né]" || err != nil {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestHeaderOrData(t *testing.T) {
	for content, want := range map[string]string{
		"1.5,-2,x\n30,4,y\n":       "[1.5 -2 x 30 4 y]",
		"0,1,1\n1,1,0\n":           "[0 1 1 1 1 0]",
		"Title\n5,6,x\n7,8,y\n":    "[5 6 x 7 8 y]",
		"0,1,2,3\n5,6,7,x\n":       "[6 7 x]", // the names that pandas gives
		",0,1,2,3\n0,5,6,7,x\n":    "[6 7 x]",
		"1,2,3,label\n5,6,7,x\n":   "[5 6 7]",
		"1,2,3\n4,5,\n7,8,\n9,1,x": "[1 2 3 4 5  7 8  9 1 x]",
	} {
		if got, err := read(content, "1", "2", "3"); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", content, got, err, want)
		}
	}
}

func TestErrorsGiveThePlaceAndCause(t *testing.T) {
	packed := gzipped(strings.Repeat(clean, 9))
	for content, want := range map[string]string{
		"":                              "t.csv is empty",
		"a,b,name\n":                    "t.csv has a header but no rows",
		"a;b;name\n1.234;1;x\n2,5;1;x":  "a comma on line 3 and a point on line 2",
		clean + "Total,2,\n":            "t.csv:4: the last row holds totals",
		clean + "1,2\n":                 "t.csv:4: the table has 3 columns, but this row has 2",
		clean + "1,2,x,y\n":             "t.csv:4: the table has 3 columns, but this row has 4",
		"a,b\n1,2,3\n4,5,6\n":           "t.csv:1: the table has 3 columns, but this row has 2",
		clean + "1,2,\"x\n3,4,y\n":      `t.csv:4: a quote is never closed`,
		clean + "1,2,n\xe9\n":           "save the file as UTF-8",
		"a,b,nane\n1,2,x\n":             "did you mean nane?",
		"a,b,name,b\n1,2,x,3\n":         `more than one column named "b"`,
		"1,2,x\n":                       "has no header",
		"PAR1\x00\x00":                  "is not text",
		packed[:len(packed)-9]:          "t.csv is cut short",
		packed[:len(packed)-1] + "\x7f": "invalid checksum",
	} {
		if _, err := read(content); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestFirstRow(t *testing.T) {
	for content, want := range map[string]string{
		"400,410,420,kind\n" + strings.Repeat("0.1,0.5,0.3,oak\n0.2,0.4,0.1,ash\n", 3): "header",
		"400,410,420,kind\n" + strings.Repeat("90,500,300,oak\n700,40,610,ash\n", 3):   "header",
		"2019,2020,y\n1,2,0\n3,4,1\n":                                       "header",
		"colour,size\nred,big\nred,small\nblue,big\nblue,small\n":           "header",
		"A11,6,A34,A43,A65,1\nA12,48,A32,A43,A61,2\nA11,12,A34,A46,A61,1\n": "data",
		"red,big\nred,small\nblue,big\nblue,small\n":                        "data",
		"5,3,elm\n" + strings.Repeat("4,2,oak\n6,1,ash\n", 3):               "data",
		"3,?,alfa,gas\n1,164,audi,gas\n2,158,audi,diesel\n":                 "data",
		"1,2,9,elm\n" + strings.Repeat("1,3,8,oak\n2,1,10,ash\n", 3):        "set data.header",
	} {
		r, err := New(must.Get(input.FromBytes("t.csv", []byte(content))), Options{})
		if got := fmt.Sprint(map[bool]string{true: "header", false: "data"}[r.HasHeader()], err); err == nil && got != want+"<nil>" || err != nil && !strings.Contains(err.Error(), "; "+want) {
			t.Errorf("%q: got %s, want %s", content, got, want)
		}
	}
}

func TestTooWideIsRefused(t *testing.T) {
	if _, err := read(gzipped(strings.Repeat(strings.Repeat("0,", 7_500_000)+"1\n", 2))); err == nil || !strings.Contains(err.Error(), "t.csv:1: the row has more than the limit of 262144 columns") {
		t.Errorf("got %.200v", err)
	}
}

func TestEndlessRowIsRefused(t *testing.T) {
	if _, err := read(clean + strings.Repeat("9", maxRow+1<<20)); err == nil || !strings.Contains(err.Error(), "t.csv:4: a row is longer") {
		t.Errorf("got %.200v", err)
	}
}

func FuzzReader(f *testing.F) {
	for _, content := range forms() {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := input.FromBytes("t.csv", content)
		if err != nil {
			return
		}
		r, err := New(file, Options{})
		for err == nil && r.Next() {
			for column := range r.Columns() {
				if x, err := r.Number(column); err == nil && math.Abs(x) <= math.MaxFloat64 && !strings.ContainsAny(r.Cell(column), "0123456789") {
					t.Errorf("%q was read as %v", r.Cell(column), x)
				}
			}
		}
		if err == nil {
			err = r.Err()
		}
		if err != nil && (fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), "t.csv")) {
			t.Errorf("the error %q is not about the file", err)
		}
	})
}

func TestEmptyRows(t *testing.T) {
	for content, want := range map[string]string{
		"\nx\n1\n2\n\n \n":          "[1 2] 0 <nil>",
		"x\n1\n\"\"\n2\n\"\"\n":     "[1  2 ] 0 <nil>",
		"x\n\"a\nb\"\nc\n":          "[a\nb c] 0 <nil>",
		"x\n1\n\n2\n":               "[1] 3 t.csv:3: the line is empty",
		"x\r\n \r\n1\r\n":           "[] 2 t.csv:2: the line is empty",
		"\n1\n2\n":                  "[] 1 t.csv:1: the line is empty",
		"Title\n\nx,y\n1,2\n,\n":    "[1] 0 <nil>",
		"x,y\n1,2\n,\n3,4\n\n5,6\n": "[1 3 5] 3 <nil>",
	} {
		r := must.Get(New(must.Get(input.FromBytes("t.csv", []byte(content))), Options{}))
		var cells []string
		for r.Next() {
			cells = append(cells, must.Get(r.Text(0)))
		}
		if got := fmt.Sprint(cells, r.EmptyLine(), r.Err()); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
