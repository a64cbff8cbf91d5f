package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
)

// The record keeps the newest of the ended jobs, up to both of these limits.
const (
	maxRecords     = 100
	maxRecordBytes = 256 << 20
)

// Record is what is kept of a job, in a folder of its own under the user's state folder:
// job.json, the output, and a lock that its launcher holds.
type Record struct {
	Job
	// Machine is where the launcher runs or ran, and Socket where it takes questions.
	Machine string `json:"machine"`
	Socket  string `json:"socket"`
	// Running is found out by the reader. A job that has stopped running with no Ended lost its launcher.
	Running bool      `json:"-"`
	Ended   time.Time `json:"ended,omitzero"`
	Code    int       `json:"code"`
	Cause   string    `json:"cause,omitempty"`

	dir string
}

type recordFile struct {
	Format int `json:"format"`
	*Record
}

func recordsFolder() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "polaunch"), nil
}

// Records returns the user's jobs, oldest first.
func Records() (records []Record, err error) {
	dir, err := recordsFolder()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if r, ok := readRecord(filepath.Join(dir, entry.Name())); ok {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return a.Started.Compare(b.Started) })
	return records, err
}

func readRecord(dir string) (r Record, ok bool) {
	running := locked(filepath.Join(dir, "lock")) // first, so that the end is on record if it is free
	f := recordFile{Record: &r}
	text, err := os.ReadFile(filepath.Join(dir, "job.json"))
	ok = err == nil && json.Unmarshal(text, &f) == nil && f.Format == format
	if r.dir, r.Running = dir, running; !running && r.Ended.IsZero() {
		r.Code, r.Cause = 1, "its launcher was killed, or its machine went down"
	}
	return r, ok
}

// StillRunning reports whether the job's launcher lives now, however old the record is.
func StillRunning(r Record) bool { return locked(filepath.Join(r.dir, "lock")) }

func locked(path string) bool {
	lock, err := os.Open(path)
	defer lock.Close() //nolint:staticcheck // a nil file can be closed
	return err == nil && errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// Find returns the newest job of a name, or else the one whose id starts so. One that runs comes first.
func Find(name string) (Record, error) {
	records, err := Records()
	for _, matches := range []func(Record) bool{
		func(r Record) bool { return r.Name == name && r.Running },
		func(r Record) bool { return r.Name == name },
		func(r Record) bool { return strings.HasPrefix(r.ID, name) && r.Running },
		func(r Record) bool { return strings.HasPrefix(r.ID, name) },
	} {
		found := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return !matches(r) })
		if n := len(found); name != "" && n > 0 && (n == 1 || found[0].Name == name) {
			return found[n-1], nil
		} else if name != "" && n > 1 {
			return Record{}, fault.Inputf("%d jobs have an id that starts with %q; polaunch status --all lists them", n, name)
		}
	}
	return Record{}, cmp.Or(err, fault.Inputf("no job has the name or id %q; polaunch status --all lists them", name))
}

// Wait returns the record of the job once it has ended, and nothing of it is left.
func (r Record) Wait() Record {
	for ; r.Running; r, _ = readRecord(r.dir) {
		lock, err := os.Open(filepath.Join(r.dir, "lock"))
		if err == nil {
			_, _ = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH), lock.Close()
		}
	}
	return r
}

// Recorder keeps one job's record. It is safe for concurrent use, and a nil one does nothing.
type Recorder struct {
	lock *os.File

	mu     sync.Mutex
	record Record
	output *os.File
	part   int
	size   int64 // of this part
}

// NewRecorder begins a job's record. It refuses a name that a running job has.
func NewRecorder(job Job, socket string) (_ *Recorder, err error) {
	dir, err := recordsFolder()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if job.Name != "" {
		turn, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		defer turn.Close()
		_ = syscall.Flock(int(turn.Fd()), syscall.LOCK_EX)
		if other, _ := Find(job.Name); other.Running && other.Name == job.Name {
			return nil, fault.Inputf("the name %s is in use by the running job %s; stop that, or choose another --name", job.Name, other.ID)
		}
	}
	r := &Recorder{record: Record{Job: job, Socket: socket, dir: filepath.Join(dir, job.ID)}}
	r.record.Machine, _ = os.Hostname()
	if err := os.Mkdir(r.record.dir, 0o700); err != nil {
		return nil, err
	}
	if r.lock, err = os.OpenFile(filepath.Join(r.record.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(r.lock.Fd()), syscall.LOCK_EX); err == nil {
		err = r.save()
	}
	if err != nil {
		_, _ = r.lock.Close(), os.RemoveAll(r.record.dir)
		return nil, err
	}
	go prune(dir)
	return r, nil
}

func (r *Recorder) save() error {
	path := filepath.Join(r.record.dir, "job.json")
	return writeJSON(path, path+".new", recordFile{format, &r.record})
}

// End records how the job ended, and lets those go who wait for it.
func (r *Recorder) End(last Job, code int, cause string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Restarts, r.record.Snapshot = last.Restarts, last.Snapshot
	r.record.Ended, r.record.Code, r.record.Cause = time.Now(), code, cause
	_, _, _ = r.save(), r.output.Close(), r.lock.Close()
}

// prune goes by the times of the folders, which change last when a job ends.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	var folders []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			folders = append(folders, info)
		}
	}
	slices.SortFunc(folders, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for i, info := range folders {
		path := filepath.Join(dir, info.Name())
		for _, part := range outputParts(path) {
			if info, err := os.Stat(outputPath(path, part)); err == nil {
				total += info.Size()
			}
		}
		if i < maxRecords && total <= maxRecordBytes {
			continue
		}
		if r, ours := readRecord(path); ours && !r.Running {
			_ = os.RemoveAll(path)
		}
	}
}
