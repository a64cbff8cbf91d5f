package folder

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
)

// Service holds a job's open folders.
type Service struct {
	// Contested says that another launcher may take the job over while this one is merely paused.
	// Successor says that this one has, so the folders' locks may be held by the one before.
	Contested, Successor bool

	dir string

	fence   sync.RWMutex // held for reading during each request
	attempt int

	mu   sync.Mutex
	open map[string]*locked
}

type locked struct {
	*os.Root
	lock *os.File
	// leader is what leaderFile held when the folder was opened.
	leader []byte
}

// leaderFile is written by a successor. Its change closes the folder to the launcher before.
const leaderFile = ".leader"

// NewService returns a service for attempt 0 that resolves relative paths in dir.
func NewService(dir string) *Service {
	return &Service{dir: dir, open: map[string]*locked{}}
}

// Admit makes attempt the only one that is served. Once it returns, no request
// of another attempt is under way.
func (s *Service) Admit(attempt int) {
	s.fence.Lock()
	defer s.fence.Unlock()
	s.attempt = attempt
}

// Close refuses all further requests and unlocks the folders.
func (s *Service) Close() {
	s.Admit(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.open {
		_ = f.Close()
		_ = f.lock.Close()
	}
	clear(s.open)
}

// Do carries out a request from the given attempt.
func (s *Service) Do(attempt int, r Request) (Response, error) {
	s.fence.RLock()
	defer s.fence.RUnlock()
	if attempt != s.attempt {
		return Response{}, fault.Errorf(fault.Peer, "%s is closed to attempt %d, which is over", r.Folder, attempt)
	}
	path := r.Folder
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.dir, path)
	}
	open := s.root
	if r.ReadOnly {
		if !slices.Contains([]Op{Open, Read, Stat, List}, r.Op) {
			return Response{}, fmt.Errorf("%s was opened only for reading", path)
		}
		open = os.OpenRoot
	} else if r.Unlocked {
		open = makeRoot
	}
	root, err := open(filepath.Clean(path))
	if err != nil {
		return Response{}, err
	}
	if r.ReadOnly || r.Unlocked {
		defer root.Close()
	}
	response, err := apply(root, r)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = filepath.Join(path, r.Name)
	}
	return response, err
}

func makeRoot(path string) (*os.Root, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	return os.OpenRoot(path)
}

// root opens and locks a folder on first use. The lock is on the folder itself,
// so it leaves no file behind and ends with the process.
func (s *Service) root(path string) (*os.Root, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.open[path]; f != nil {
		if s.Contested {
			if leader, _ := f.ReadFile(leaderFile); !bytes.Equal(leader, f.leader) {
				return nil, fault.Errorf(fault.Permanent, "another node 0 has taken %s over", path)
			}
		}
		return f.Root, nil
	}
	root, err := makeRoot(path)
	if err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	lock, err := root.Open(".")
	// Some network file systems have no locks. They get no protection rather than no service.
	if err == nil && errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) && !s.Successor {
		err = fmt.Errorf("%s is in use by another job: wait for it to end, or choose another folder", path)
	}
	if err != nil {
		_, _ = lock.Close(), root.Close()
		return nil, fault.Mark(fault.Input, err)
	}
	if s.Successor {
		err = root.WriteFile(leaderFile, []byte(rand.Text()), 0o666)
	}
	leader, _ := root.ReadFile(leaderFile)
	s.open[path] = &locked{root, lock, leader}
	return root, err
}
