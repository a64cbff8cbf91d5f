// Package folder serves a run's folder to instances that may be on other hosts.
//
// Each request stands alone and names its file, so the service keeps no handles
// for an instance that dies. An instance with no launcher calls it directly.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

const (
	// ChunkSize is the most that one request reads or writes.
	ChunkSize = 256 << 10
	// HostWindow is how many requests of one host may be on their way at once.
	HostWindow = 16
)

// Op is what a request does. The values cross the wire: add new ones last.
type Op int

// The operations. All but Open take a Name inside the folder.
const (
	Open   Op = iota // make and lock the folder
	Touch            // make the file and its parents if need be, and cut it to Offset bytes unless that is negative
	Write            // Data at Offset
	Read             // Length bytes at Offset, or fewer at the end
	Sync             // a file or a folder
	Rename           // to NewName, durably
	Remove           // with all that it holds
	Stat
	List
)

// Request is one operation on one folder.
type Request struct {
	Op     Op
	Folder string
	// ReadOnly neither makes nor locks the folder, and allows no change.
	ReadOnly bool
	// Unlocked allows changes, but takes no lock and heeds none.
	Unlocked      bool
	Name, NewName string
	Offset        int64
	Length        int
	Data          []byte
}

// WithoutBulk implements wire.Bulky.
func (r Request) WithoutBulk() (rest any, bulk []byte) { return r.WithBulk(nil), r.Data }

// WithBulk implements wire.Bulky.
func (r Request) WithBulk(bulk []byte) any {
	r.Data = bulk
	return r
}

// Response holds the result of a [Request].
type Response struct {
	Path    string // of the folder, after Open
	Data    []byte
	Entries []Entry
}

// WithoutBulk implements wire.Bulky.
func (r Response) WithoutBulk() (rest any, bulk []byte) { return r.WithBulk(nil), r.Data }

// WithBulk implements wire.Bulky.
func (r Response) WithBulk(bulk []byte) any {
	r.Data = bulk
	return r
}

// Entry describes a file.
type Entry struct {
	Name    string
	Size    int64
	Mode    fs.FileMode
	ModTime time.Time
}

// Service holds a job's open folders.
type Service struct {
	dir string

	fence   sync.RWMutex // held for reading during each request
	attempt int

	mu   sync.Mutex
	open map[string]*locked
}

type locked struct {
	*os.Root
	lock *os.File
}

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
		return f.Root, nil
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	// Some network file systems have no locks. They get no protection rather than no service.
	if errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		_ = lock.Close()
		return nil, fault.Inputf("%s is in use by another job: wait for it to end, or choose another folder", path)
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	s.open[path] = &locked{root, lock}
	return root, nil
}

func apply(root *os.Root, r Request) (Response, error) {
	switch r.Op {
	case Open:
		return Response{Path: root.Name()}, nil
	case Touch:
		if err := touch(root, r.Name, r.Offset); err != nil {
			return Response{}, err
		}
		return stat(root, r.Name)
	case Write:
		return Response{}, withFile(root, r.Name, os.O_WRONLY, func(f *os.File) error {
			_, err := f.WriteAt(r.Data, r.Offset)
			return err
		})
	case Read:
		return read(root, r)
	case Sync:
		return Response{}, withFile(root, r.Name, os.O_RDONLY, (*os.File).Sync)
	case Rename:
		return Response{}, rename(root, r.Name, r.NewName)
	case Remove:
		return Response{}, root.RemoveAll(r.Name)
	case Stat:
		return stat(root, r.Name)
	case List:
		return list(root, r.Name)
	}
	return Response{}, fmt.Errorf("unknown file operation %d", r.Op)
}

func withFile(root *os.Root, name string, flag int, use func(*os.File) error) error {
	f, err := root.OpenFile(name, flag, 0o666)
	if err != nil {
		return err
	}
	if err := use(f); err != nil {
		_ = f.Close()
		return err
	}
	return f.Close()
}

func touch(root *os.Root, name string, size int64) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return withFile(root, name, os.O_WRONLY|os.O_CREATE, func(f *os.File) error {
		if size < 0 {
			return nil
		}
		return f.Truncate(size)
	})
}

func read(root *os.Root, r Request) (Response, error) {
	data := wire.NewBulk(max(0, min(r.Length, ChunkSize)))
	err := withFile(root, r.Name, os.O_RDONLY, func(f *os.File) error {
		n, err := f.ReadAt(data, r.Offset)
		if data = data[:n]; errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if err != nil {
		return Response{}, err
	}
	return Response{Data: data}, nil
}

// rename also syncs the folders above the new name, which may be new themselves.
func rename(root *os.Root, from, to string) error {
	if err := root.Rename(from, to); err != nil {
		return err
	}
	for dir := filepath.Clean(to); dir != "."; {
		dir = filepath.Dir(dir)
		if err := withFile(root, dir, os.O_RDONLY, (*os.File).Sync); err != nil {
			return err
		}
	}
	return nil
}

func describe(info fs.FileInfo) Entry {
	return Entry{info.Name(), info.Size(), info.Mode(), info.ModTime()}
}

func stat(root *os.Root, name string) (Response, error) {
	info, err := root.Stat(name)
	if err != nil {
		return Response{}, err
	}
	return Response{Entries: []Entry{describe(info)}}, nil
}

func list(root *os.Root, name string) (Response, error) {
	var response Response
	err := withFile(root, name, os.O_RDONLY, func(f *os.File) error {
		infos, err := f.Readdir(0)
		for _, info := range infos {
			response.Entries = append(response.Entries, describe(info))
		}
		return err
	})
	return response, err
}
