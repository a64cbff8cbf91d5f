package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/numa"
)

// facts describe one host. A size is 0 where the system does not tell.
type facts struct {
	CPU          string
	Kernels      kernel.Set
	Cores        int
	Memory       uint64 // in bytes, within the container's limit
	SharedMemory uint64 // free in /dev/shm
	OpenFiles    uint64 // the hard limit, to which Go programs raise their own
	// DirFailure says why the working directory cannot be entered.
	DirFailure  string
	DirWritable bool
}

// gather examines this host, whose /proc and /sys lie under root.
func gather(root fs.FS, dir string) facts {
	f := facts{
		CPU:     cmp.Or(field(root, "proc/cpuinfo", "model name"), runtime.GOARCH),
		Kernels: kernel.Best(),
		Cores:   runtime.NumCPU(),
		Memory:  memory(root),
	}
	if topology, err := numa.Inherited(); err == nil {
		f.Cores = topology.Usable()
	}
	var shm unix.Statfs_t
	if unix.Statfs("/dev/shm", &shm) == nil {
		f.SharedMemory = shm.Bavail * uint64(shm.Bsize)
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		f.OpenFiles = limit.Max
	}
	if _, err := os.Stat(dir + "/."); err != nil {
		f.DirFailure = errors.Unwrap(err).Error()
	}
	f.DirWritable = unix.Access(dir, unix.W_OK) == nil
	return f
}

func memory(root fs.FS) uint64 {
	kibibytes, _ := strconv.ParseUint(strings.TrimSuffix(field(root, "proc/meminfo", "MemTotal"), " kB"), 10, 64)
	total := kibibytes << 10
	for _, file := range []string{"sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := fs.ReadFile(root, file) // at most one exists
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total
}

// field returns the first value of a file of "name: value" lines, or "".
func field(root fs.FS, file, name string) string {
	text, _ := fs.ReadFile(root, file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
