package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/polaunch/polaunch/launcher/internal/wire"
)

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
	data := wire.NewBulk(max(0, min(r.Length, wire.PieceSize)))
	err := withFile(root, r.Name, os.O_RDONLY, func(f *os.File) error {
		n, err := f.ReadAt(data, r.Offset)
		data = data[:n]
		if errors.Is(err, io.EOF) {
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
