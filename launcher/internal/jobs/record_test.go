package jobs

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func output(r Record) (text string) {
	_ = r.Output(false, func(c Chunk) error {
		text += fmt.Sprintf("%d:%.40s", c.Instance, c.Data)
		return nil
	})
	return text
}

func TestARecordOfFormat1Opens(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", must.Get(filepath.Abs("testdata/state1")))
	if r, err := Find("sample"); err != nil || r.Running || r.Code != 5 || r.Cause != "instance 1 failed" || output(r) != "0:out\n1:err\n" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestTheRecordIsBounded(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	r := must.Get(NewRecorder(Job{ID: "loud"}, ""))
	for i := range 5 {
		r.Write(Chunk{Instance: i, Data: make([]byte, maxPart)})
	}
	if text := output(must.Get(Find("loud"))); !strings.HasPrefix(text, "-1:polaunch: some older output") || strings.Contains(text, "2:") || !strings.Contains(text, "3:") {
		t.Errorf("got %q", text)
	}
	for i := range maxRecords + 10 {
		must.Get(NewRecorder(Job{ID: fmt.Sprint(i)}, "")).End(Job{}, 0, "")
	}
	prune(must.Get(recordsFolder()))
	if kept := must.Get(Records()); len(kept) > maxRecords+1 || !must.Get(Find("loud")).Running {
		t.Errorf("%d records are kept", len(kept))
	}
	r.End(Job{}, 0, "")
}
