package hosts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// format writes hosts in a form that Parse reads.
func format(list []Host) string {
	var entries []string
	for _, h := range list {
		entry := h.Target()
		if h.Slots > 0 {
			entry += fmt.Sprint(" slots=", h.Slots)
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, ",")
}

var goodLists = map[string]string{
	"a":                                      "a",
	"a,b:2":                                  "a,b slots=2",
	"a, b ;c\td":                             "a,b,c,d",
	"a,a,b,A":                                "a slots=3,b",
	"a:2\na slots=3":                         "a slots=5",
	"a slots=2 max_slots=8\r\nb SLOTS = 4\r": "a slots=2,b slots=4",
	"# rack 1\n\n  a # fast\n,,\nb\n":        "a,b",
	"ann@a:2,ann@corp.example@b":             "ann@a slots=2,ann@corp.example@b",
	"[::1]:2,::1,me@[fe80::1%eth0]":          "::1 slots=3,me@fe80::1%eth0",
	"fd00:0:0::7 slots=2,10.0.0.1:4":         "fd00::7 slots=2,10.0.0.1 slots=4",
	"lx[15,18,32-33]":                        "lx15,lx18,lx32,lx33",
	"n[08-10]:2,m":                           "n08 slots=2,n09 slots=2,n10 slots=2,m",
	"n[9-10].ib":                             "n9.ib,n10.ib",
	"rack[0-1]_blade[00-01]":                 "rack0_blade00,rack0_blade01,rack1_blade00,rack1_blade01",
	"127.0.0.[2-3]":                          "127.0.0.2,127.0.0.3",
	"a\u00a0slots=010":                       "a slots=10",
}

func TestParse(t *testing.T) {
	for text, want := range goodLists {
		if list, err := Parse(text); err != nil || format(list) != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, format(list), err, want)
		}
	}
}

var badLists = map[string]string{
	"":                     "names no host",
	"# only this\n":        "names no host",
	"a\nb:x":               `line 2: the slot count "x"`,
	"a:0":                  "slot count",
	"a:":                   "slot count",
	"a 4":                  "HOST:4",
	"a:2 slots=2":          "twice",
	"a slot=2":             `unknown setting "slot"`,
	"slots=2":              "not a host name",
	"-oProxyCommand":       "not a host name",
	"-l@a":                 "not a user name",
	"a$(id)":               "not a host name",
	"fe80::1%$(id)":        "not a host name",
	"ann@a,bob@a":          "two logins",
	"n[1-3":                "without its ]",
	"n1-3]":                "not a host name",
	"n[3-1]":               "rising range",
	"n[]":                  "rising range",
	"n[0-4000000000]":      "more than 65536 hosts",
	"n[0-999]x[0-999]":     "more than 65536 hosts",
	"a:65536,a":            "more than 65536 slots",
	"My hosts\na slots=2":  "line 1",
	"host slots\na slots=": "line 1",
}

func TestParseRefuses(t *testing.T) {
	for text, want := range badLists {
		if list, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, %v; want an error with %q", text, list, err, want)
		}
	}
}

func TestParseBoundsItsWork(t *testing.T) {
	for _, text := range []string{
		strings.Repeat("n[0-65535],", 1000),
		"n[0-65535]" + strings.Repeat("[1]", 100_000),
		strings.Repeat("a", 1<<20),
	} {
		if _, err := Parse(text); err == nil || len(err.Error()) > 200 {
			t.Errorf("Parse(%.30q...): %.300v; want a short error", text, err)
		}
	}
}

func TestLocal(t *testing.T) {
	for name, want := range map[string]bool{"localhost": true, "127.0.0.9": true, "::1": true, "10.0.0.1": false, "local": false} {
		if got := (Host{Name: name}).Local(); got != want {
			t.Errorf("%s: Local() = %t", name, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{goodLists, badLists} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text)
		if err != nil {
			return
		}
		for _, h := range list {
			if h.Target()[0] == '-' || strings.ContainsAny(h.Target(), " \t\n'\"$;`") {
				t.Fatalf("%q is not safe to give to ssh", h.Target())
			}
		}
		if again, err := Parse(format(list)); err != nil || !slices.Equal(list, again) {
			t.Fatalf("%v came back as %v, %v", list, again, err)
		}
	})
}
