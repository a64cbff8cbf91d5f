package record

import (
	"bytes"
	"math"
	"os"
	"strings"
	"testing"
)

func TestSummaryOfFormat1(t *testing.T) {
	stored, err := os.ReadFile("testdata/summary-1.json")
	if err != nil {
		t.Fatal(err)
	}
	var again bytes.Buffer
	summary, err := ReadSummary(bytes.NewReader(stored))
	if err != nil || summary.Write(&again) != nil || !bytes.Equal(again.Bytes(), stored) {
		t.Errorf("got %v and\n%s", err, &again)
	}
	for text, want := range map[string]string{`{"format":2,"steps":"many"}`: "has format 2", "{}": "not a summary", "{": "damaged"} {
		if _, err := ReadSummary(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestStepsKeepEveryBit(t *testing.T) {
	first := Step{1, float64(float32(0.1)), 1e-7, 3, 65536}
	text := string(Step{Step: 2, Loss: math.Inf(1)}.AppendLine(first.AppendLine(nil)))
	var got []Step
	for step, err := range Steps(strings.NewReader(text + `{"step":3,"loss":0.`)) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, step)
	}
	if len(got) != 2 || got[0] != first || !math.IsNaN(got[1].Loss) {
		t.Errorf("got %v from\n%s", got, text)
	}
}

func TestUpTo(t *testing.T) {
	const good = `{"step":1}` + "\n" + `{"step":2}` + "\n"
	for _, rest := range []string{"", `{"step":3}` + "\n", `{"step":2}`, "\x00\x00\n", strings.Repeat("\x00", 2*longestLine)} {
		if size, last, err := UpTo(strings.NewReader(good+rest), 2); size != int64(len(good)) || last != 2 || err != nil {
			t.Errorf("%.20q: got %d, %d, %v", rest, size, last, err)
		}
	}
}
