package status

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
)

// Publisher keeps one job's file up to date, off its caller's goroutine. A nil one does nothing.
type Publisher struct {
	latest chan Job
	done   chan struct{}
}

// NewPublisher claims the job's place in the user's folder.
func NewPublisher(id string) (*Publisher, error) {
	dir, err := folder(true)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(dir, id)
	lock, err := os.Create(base + ".lock")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		_ = lock.Close()
		return nil, err
	}
	p := &Publisher{latest: make(chan Job, 1), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		defer lock.Close()
		defer remove(base)
		running(dir)
		for job := range p.latest {
			// The file means nothing after a crash, so it is not worth a sync.
			if text, err := json.Marshal(file{format, job}); err == nil && os.WriteFile(base+".new", text, 0o600) == nil {
				_ = os.Rename(base+".new", base+".json")
			}
		}
	}()
	return p, nil
}

// Publish replaces the job's description. It is for one goroutine, and never blocks.
func (p *Publisher) Publish(job Job) {
	if p == nil {
		return
	}
	select {
	case <-p.latest:
	default:
	}
	p.latest <- job
}

// Close removes the job from the list.
func (p *Publisher) Close() {
	if p != nil {
		close(p.latest)
		<-p.done
	}
}
