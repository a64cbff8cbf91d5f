package instance

import (
	"bufio"
	"context"
	"io"
	"os"
	"syscall"

	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/control"
)

// Shared returns bytes that all instances of a host hold in one copy, such as a
// decoded data set. The first of them to ask for a key calls fill; the others
// wait, and get its error if it fails. The bytes outlast a restart, so a later
// attempt does not fill them again. With no launcher, every call fills.
//
// The bytes are read-only, aligned for any type, and valid until the process exits.
func (in *Instance) Shared(ctx context.Context, key string, fill func(io.Writer) error) ([]byte, error) {
	if !in.Launched() {
		file, err := newFilled("shared", fill)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return mapAll(file)
	}
	reply, err := in.agent.Call(ctx, control.Share{Key: key})
	if err != nil {
		return nil, err
	}
	file := reply.Files[0]
	defer file.Close()
	if reply.Body.(control.Share).Fill {
		if err := write(file, fill); err != nil {
			in.agent.Notify(control.Filled{Key: key, Failure: control.FailureOf(err)})
			return nil, err
		}
		if _, err := in.agent.Call(ctx, control.Filled{Key: key}); err != nil {
			return nil, err
		}
	}
	return mapAll(file)
}

// newFilled returns a file in memory with what fill writes.
func newFilled(name string, fill func(io.Writer) error) (*os.File, error) {
	file, err := memfile.New(name)
	if err != nil {
		return nil, err
	}
	if err := write(file, fill); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func write(file *os.File, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err := fill(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// mapAll maps a file for reading. An empty file gives an empty slice.
func mapAll(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	data, err := syscall.Mmap(int(f.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
	return data, os.NewSyscallError("mmap", err)
}
