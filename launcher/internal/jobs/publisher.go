package jobs

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Publisher keeps one job's file up to date, off its caller's goroutine. It is
// for one goroutine, and a nil one does nothing.
type Publisher struct {
	base     string
	lock     *os.File
	listener net.Listener // or nil
	latest   chan Job
	pending  sync.WaitGroup
}

// NewPublisher claims the job's place in the user's folder.
func NewPublisher(id string) (*Publisher, error) {
	dir, err := folder(true)
	if err != nil {
		return nil, err
	}
	running(dir)
	p := &Publisher{base: filepath.Join(dir, id), latest: make(chan Job, 1)}
	if p.lock, err = os.Create(p.base + ".lock"); err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(p.lock.Fd()), syscall.LOCK_EX); err != nil {
		p.Close()
		return nil, err
	}
	go p.write()
	return p, nil
}

// write does not sync, because the file means nothing after a crash.
func (p *Publisher) write() {
	for job := range p.latest {
		_ = writeJSON(p.base+".json", p.base+".new", file{format, job})
		p.pending.Done()
	}
}

// Publish replaces the job's description. It never blocks.
func (p *Publisher) Publish(job Job) {
	if p == nil {
		return
	}
	select {
	case <-p.latest:
	default:
		p.pending.Add(1)
	}
	p.latest <- job
}

// Flush returns once others can see what was published.
func (p *Publisher) Flush() {
	if p != nil {
		p.pending.Wait()
	}
}

// Close removes the job from the list.
func (p *Publisher) Close() {
	if p != nil {
		p.Flush()
		close(p.latest)
		if p.listener != nil {
			_ = p.listener.Close()
		}
		remove(p.base)
		_ = p.lock.Close()
	}
}
