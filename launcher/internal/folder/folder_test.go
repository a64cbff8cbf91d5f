package folder

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
)

func TestAnOldAttemptCannotWrite(t *testing.T) {
	dir := t.TempDir()
	s := NewService(dir)
	defer s.Close()
	s.Admit(1)
	if _, err := s.Do(0, Request{Op: Touch, Folder: "run", Name: "late"}); fault.KindOf(err) != fault.Peer {
		t.Errorf("got %v", err)
	}
	if _, err := s.Do(1, Request{Op: Touch, Folder: "run", Name: "current"}); err != nil {
		t.Error(err)
	}
	if entries, _ := os.ReadDir(filepath.Join(dir, "run")); len(entries) != 1 || entries[0].Name() != "current" {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestOneJobWritesAndAnyRead(t *testing.T) {
	dir := t.TempDir()
	first, second := NewService(dir), NewService(dir)
	defer second.Close()
	if _, err := first.Do(0, Request{Op: Open, Folder: "run"}); err != nil {
		t.Fatal(err)
	}
	if _, err := second.Do(0, Request{Op: Open, Folder: "./run/"}); fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), "another job") {
		t.Errorf("a second writer got %v", err)
	}
	if _, err := second.Do(0, Request{Op: List, Folder: "run", Name: ".", ReadOnly: true}); err != nil {
		t.Errorf("a reader got %v", err)
	}
	if _, err := second.Do(0, Request{Op: Touch, Folder: "run", Name: "f", ReadOnly: true}); err == nil {
		t.Error("a reader could write")
	}
	first.Close()
	if _, err := second.Do(0, Request{Op: Open, Folder: "run"}); err != nil {
		t.Errorf("after the first job: %v", err)
	}
}

func TestNamesStayInside(t *testing.T) {
	dir := t.TempDir()
	s := NewService(dir)
	defer s.Close()
	for _, name := range []string{"../outside", filepath.Join(dir, "outside")} {
		if _, err := s.Do(0, Request{Op: Touch, Folder: "run", Name: name}); err == nil {
			t.Errorf("%s was made", name)
		}
	}
}
