package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// format is the version of the files. Those of another are skipped.
const format = 1

// Job describes a running job.
type Job struct {
	ID       string    `json:"job"`
	Name     string    `json:"name,omitempty"`
	Command  []string  `json:"command"`
	Dir      string    `json:"dir"`
	PID      int       `json:"pid"` // the launcher's
	Started  time.Time `json:"started"`
	Restarts int       `json:"restarts"`
	// Snapshot is the step of the newest complete snapshot, or 0.
	Snapshot  int64      `json:"snapshot"`
	Instances []Instance `json:"instances,omitempty"`
}

// Instance describes one instance of a running job.
type Instance struct {
	Job      string `json:"job"`
	Instance int    `json:"instance"`
	Host     string `json:"host"`
	PID      int    `json:"pid"`
	// State is starting, running, waiting, suspended, silent, stopping or exited.
	State            string  `json:"state"`
	Step             int64   `json:"step"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	// Operation is what a waiting instance is in, and WaitsFor the instances that it waits for.
	Operation string `json:"operation,omitempty"`
	WaitsFor  []int  `json:"waits_for,omitempty"`
}

type file struct {
	Format int `json:"format"`
	Job
}

// folder returns the user's own folder, which nobody else may have planted.
func folder(create bool) (string, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprint("polaunch-", os.Getuid()))
	if create {
		_ = os.Mkdir(dir, 0o700)
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if !info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return "", fmt.Errorf("%s must be a folder that only you can enter", dir)
	}
	return dir, nil
}

// List returns the user's jobs whose launcher runs on this machine, oldest first.
func List() ([]Job, error) {
	dir, err := folder(false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, base := range running(dir) {
		var f file
		if text, err := os.ReadFile(base + ".json"); err == nil && json.Unmarshal(text, &f) == nil && f.Format == format {
			jobs = append(jobs, f.Job)
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return a.Started.Compare(b.Started) })
	return jobs, nil
}

// running returns the paths, without extension, of live jobs, and removes the files of dead ones.
func running(dir string) (bases []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		base, ok := strings.CutSuffix(filepath.Join(dir, entry.Name()), ".json")
		if !ok {
			continue
		}
		if locked(base + ".lock") {
			bases = append(bases, base)
		} else {
			remove(base)
		}
	}
	return bases
}

func remove(base string) {
	for _, extension := range []string{".json", ".new", ".sock", ".lock"} {
		_ = os.Remove(base + extension)
	}
}

// writeJSON replaces a file so that readers see either the old content or the new.
func writeJSON(path, temporary string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.WriteFile(temporary, text, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
