package cell

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func TestNumber(t *testing.T) {
	for text, want := range map[string]string{
		"12": "12", "-1.5e2": "-150", "1,234.5": "1234.5", "$1,200": "1200", "(40)": "-40", "12.5%": "0.125", "−3": "-3", "1 000": "1000",
		"1,23": "", "0x10": "", "1_000": "", "12 kg": "", "NaN": "", "1-2": "", "": "",
	} {
		if x, ok := Number(text, false); ok != (want != "") || ok && fmt.Sprint(x) != want {
			t.Errorf("%q: got %v, %v", text, x, ok)
		}
	}
	if x, _ := Number("1.234,5", true); x != 1234.5 {
		t.Errorf("got %v", x)
	}
}

func TestTime(t *testing.T) {
	want := time.Date(2024, 3, 1, 14, 30, 0, 0, time.UTC)
	for _, text := range []string{
		"2024-03-01 14:30:00", "2024-03-01T16:30:00.000+02:00", "2024/3/1 14:30", "1.3.2024 14:30", "3/1/24 2:30 PM", "Fri, 1 Mar 2024 14:30:00 GMT", "March 1, 2024 14:30",
	} {
		if got, ok := Time(text, false); !ok || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"2024-02-30", "1.2.10", "13/13/2024", "10-20", "may", "25:00"} {
		if got, ok := Time(text, false); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func FuzzCell(f *testing.F) {
	f.Add("($1,200.50)", true)
	f.Add("Fri, 1 Mar 2024 2:30 PM", false)
	f.Fuzz(func(t *testing.T, text string, other bool) {
		x, isNumber := Number(text, other)
		if _, isTime := Time(text, other); isNumber && math.IsNaN(x) || Missing(text) && (isNumber || isTime) {
			t.Errorf("%q: %v, %v, %v", text, x, isNumber, isTime)
		}
	})
}
