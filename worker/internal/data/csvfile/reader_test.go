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
	r, err := New(file)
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
				cell, err = r.Float(column)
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
		"clean":              clean,
		"gzip":               gzipped(clean),
		"byte order mark":    "\ufeff" + clean,
		"UTF-16 with tabs":   utf16,
		"CRLF":               swap("\n", "\r\n"),
		"CR":                 swap("\n", "\r"),
		"no final newline":   strings.TrimSpace(clean),
		"semicolons":         swap(",", ";"),
		"decimal comma":      swap(",", ";", ".", ","),
		"spaces":             swap(",", " , "),
		"quotes":             `"a", "b", "name"` + "\n" + `"1.5","-2","x"` + "\n" + `"3e1","+4.0","né"`,
		"empty rows":         swap("\n", "\n,,\n  \n\n"),
		"empty last columns": swap("\n", ",,\n"),
		"letter case":        swap("a,b,name", "A,B,Name"),
		"title":              "Results, final,\n,,\n" + clean,
		"sep line":           "sep=;\n" + swap(",", ";"),
		"split accents":      swap("é", "e\u0301"),
		"other columns":      "name,note,b,a\nx,\"two\nlines\",-2,1.5\nné,,4,30\n",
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
		clean + "\n1,,x\n":              `t.csv:5: column "b": the cell is empty`,
		clean + "1,n/a,x\n":             `t.csv:4: column "b": "n/a" is not a number`,
		clean + "NaN,1,x\n":             `t.csv:4: column "a": "NaN" is not a number`,
		clean + "1e39,1,x\n":            "too large for float32",
		clean + "-inf,1,x\n":            "too large for float32",
		clean + "\"1,234\",1,x\n":       "no thousands separators",
		"a;b;name\n1.234;1;x\n2,5;1;x":  "a comma on line 3 and a point on line 2",
		clean + "1,2\n":                 "t.csv:4: the table has 3 columns, but this row has 2",
		clean + "1,2,x,y\n":             "t.csv:4: the table has 3 columns, but this row has 4",
		"a,b\n1,2,3\n4,5,6\n":           "t.csv:1: the table has 3 columns, but this row has 2",
		clean + "1,2,\"x\n3,4,y\n":      `t.csv:4: extraneous or missing " in quoted-field`,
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
		r, err := New(file)
		for err == nil && r.Next() {
			for column := range r.Columns() {
				text, _ := r.Text(column)
				if x, err := r.Float(column); err == nil && (!strings.ContainsAny(text, "0123456789") || !(math.Abs(x) <= math.MaxFloat32)) {
					t.Errorf("%q was read as %v", text, x)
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
		r := must.Get(New(must.Get(input.FromBytes("t.csv", []byte(content)))))
		var cells []string
		for r.Next() {
			cells = append(cells, must.Get(r.Text(0)))
		}
		if got := fmt.Sprint(cells, r.EmptyLine(), r.Err()); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
