package instance

import (
	"bufio"
	"cmp"
	"context"
	"io/fs"
	"slices"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Folder is a folder on the launcher's machine, which instances on any host can
// read and write with no shared file system. Names are relative, with slashes,
// and cannot lead out of it. Errors match those of package os under [errors.Is].
// Its methods are safe for concurrent use.
type Folder struct {
	path   string
	window int // pieces of one file
	// start does not keep the request's data.
	start func(folder.Request) pending
}

// OpenFolder opens a folder, making it if need be. A relative path starts at the
// job's working directory. The folder is locked against other jobs until this
// one ends, and closed to the instances of an attempt that is over.
//
// The context bounds all later operations on the folder and its files.
func (in *Instance) OpenFolder(ctx context.Context, path string) (*Folder, error) {
	return in.openFolder(ctx, path, folder.Request{})
}

// ReadFolder is [Instance.OpenFolder] for a folder that exists and is only read.
// It takes no lock, so other jobs can use the folder meanwhile.
func (in *Instance) ReadFolder(ctx context.Context, path string) (*Folder, error) {
	return in.openFolder(ctx, path, folder.Request{ReadOnly: true})
}

// openFolder gives each request the flags of mode.
func (in *Instance) openFolder(ctx context.Context, path string, mode folder.Request) (*Folder, error) {
	f := &Folder{path: path, window: min(max(folder.HostWindow/in.job.LocalInstances, 1), maxWindow)}
	f.start = func(r folder.Request) pending {
		r.Folder, r.ReadOnly, r.Unlocked = f.path, mode.ReadOnly, mode.Unlocked
		response, err := folder.Response{}, context.Cause(ctx)
		switch {
		case err != nil:
		case in.Launched():
			reply := in.agent.Start(r)
			return func() (folder.Response, error) { return wire.Expect[folder.Response](reply(ctx)) }
		default:
			response, err = in.files.Do(0, r)
		}
		return func() (folder.Response, error) { return response, err }
	}
	opened, err := f.do(folder.Request{Op: folder.Open})
	if err != nil {
		return nil, err
	}
	f.path = opened.Path
	return f, nil
}

func (f *Folder) do(r folder.Request) (folder.Response, error) { return f.start(r)() }

// Path returns the folder's absolute path on the launcher's machine.
func (f *Folder) Path() string { return f.path }

// Open opens a file for reading.
func (f *Folder) Open(name string) (*Reader, error) {
	info, err := f.Stat(name)
	if err != nil {
		return nil, err
	}
	return &Reader{download{folder: f, name: name, end: info.Size()}}, nil
}

// Create makes an empty file, and the folders above it.
func (f *Folder) Create(name string) (*Writer, error) { return f.writer(name, 0, f.window) }

// Append opens a file for one writer to add to, making it if need be. The file
// grows in order, so neither a reader nor a crash finds a gap in it.
func (f *Folder) Append(name string) (*Writer, error) { return f.writer(name, -1, 1) }

// Truncate sets a file's size, making it if need be.
func (f *Folder) Truncate(name string, size int64) error {
	_, err := f.do(folder.Request{Op: folder.Touch, Name: name, Offset: max(size, 0)})
	return err
}

func (f *Folder) writer(name string, size int64, window int) (*Writer, error) {
	response, err := f.do(folder.Request{Op: folder.Touch, Name: name, Offset: size})
	if err != nil {
		return nil, err
	}
	u := &upload{folder: f, name: name, offset: response.Entries[0].Size, window: window}
	return &Writer{u, bufio.NewWriterSize(u, wire.PieceSize)}, nil
}

// Rename moves a file or a folder, replacing a file at the new name. When it
// returns, the new name is on disk.
func (f *Folder) Rename(from, to string) error {
	_, err := f.do(folder.Request{Op: folder.Rename, Name: from, NewName: to})
	return err
}

// Sync puts a file's content or a folder's list of names on disk.
func (f *Folder) Sync(name string) error {
	_, err := f.do(folder.Request{Op: folder.Sync, Name: name})
	return err
}

// RemoveAll removes a file, or a folder with all that it holds. A missing one is no error.
func (f *Folder) RemoveAll(name string) error {
	_, err := f.do(folder.Request{Op: folder.Remove, Name: name})
	return err
}

// Stat describes a file or a folder.
func (f *Folder) Stat(name string) (fs.FileInfo, error) {
	response, err := f.do(folder.Request{Op: folder.Stat, Name: name})
	if err != nil {
		return nil, err
	}
	return fileInfo{response.Entries[0]}, nil
}

// List describes what a folder holds, sorted by name. The folder itself is ".".
func (f *Folder) List(name string) ([]fs.FileInfo, error) {
	response, err := f.do(folder.Request{Op: folder.List, Name: name})
	slices.SortFunc(response.Entries, func(a, b folder.Entry) int { return cmp.Compare(a.Name, b.Name) })
	var infos []fs.FileInfo
	for _, e := range response.Entries {
		infos = append(infos, fileInfo{e})
	}
	return infos, err
}

type fileInfo struct{ entry folder.Entry }

func (i fileInfo) Name() string       { return i.entry.Name }
func (i fileInfo) Size() int64        { return i.entry.Size }
func (i fileInfo) Mode() fs.FileMode  { return i.entry.Mode }
func (i fileInfo) ModTime() time.Time { return i.entry.ModTime }
func (i fileInfo) IsDir() bool        { return i.entry.Mode.IsDir() }
func (fileInfo) Sys() any             { return nil }
