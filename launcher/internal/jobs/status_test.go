package jobs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAJobIsListedWhileItHoldsItsLock(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	if jobs, err := List(); err != nil || len(jobs) > 0 {
		t.Fatalf("before any job: %v, %v", jobs, err)
	}
	live, err := NewPublisher("live")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := folder(false)
	sample, _ := os.ReadFile("testdata/format1.json")
	for _, name := range []string{"live.json", "killed.lock", "killed.json"} {
		if err := os.WriteFile(filepath.Join(dir, name), sample, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	jobs, err := List()
	if err != nil || len(jobs) != 1 || jobs[0].Snapshot != 30 || jobs[0].Instances[0].WaitsFor[0] != 1 {
		t.Errorf("got %+v, %v", jobs, err)
	}
	live.Publish(Job{ID: "live"})
	live.Close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAFolderOpenToOthersIsRefused(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	dir, _ := folder(true)
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	if _, err := NewPublisher("job"); err == nil {
		t.Error("it was used")
	}
}
