package jobs

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A job's output lies in the files output-0, output-1 and so on, of which the last two are kept.
// Each holds chunks: a line with the instance, its host, the stream and the length, and then the bytes.
const maxPart = 16 << 20

// Launcher is the Instance of a chunk of the launcher's own messages.
const Launcher = -1

// Chunk is a piece of one stream, 1 or 2, of an instance.
type Chunk struct {
	Instance int
	Host     string
	Stream   int
	Data     []byte
}

func outputPath(dir string, part int) string { return filepath.Join(dir, fmt.Sprint("output-", part)) }

func outputParts(dir string) (parts []int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if part, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "output-")); err == nil {
			parts = append(parts, part)
		}
	}
	slices.Sort(parts)
	return parts
}

// Write adds to the job's output. A full disk loses the chunk, and does not stop the job.
func (r *Recorder) Write(c Chunk) {
	if r == nil || len(c.Data) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size >= maxPart {
		_, _ = r.output.Close(), os.Remove(outputPath(r.record.dir, r.part-1))
		r.output, r.part, r.size = nil, r.part+1, 0
	}
	if r.output == nil {
		r.output, _ = os.OpenFile(outputPath(r.record.dir, r.part), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	frame := append(fmt.Appendf(nil, "%d %q %d %d\n", c.Instance, c.Host, c.Stream, len(c.Data)), c.Data...)
	if _, err := r.output.WriteAt(frame, r.size); err == nil {
		r.size += int64(len(frame))
	} else {
		_ = r.output.Truncate(r.size)
	}
}

// followInterval is how often a follower looks for more.
const followInterval = 100 * time.Millisecond

// Output calls use with what is kept of a job's output. With follow, it goes on until the job has ended.
func (r Record) Output(follow bool, use func(Chunk) error) error {
	for part, offset := 0, int64(0); ; {
		more := follow && locked(filepath.Join(r.dir, "lock"))
		for _, next := range outputParts(r.dir) {
			if next > part+1 || next > part && offset == 0 {
				if err := use(Chunk{Instance: Launcher, Stream: 2, Data: []byte("polaunch: some older output was not kept\n")}); err != nil {
					return err
				}
			}
			if next > part {
				part, offset = next, 0
			}
			if next == part {
				n, err := readChunks(outputPath(r.dir, part), offset, use)
				if offset += n; err != nil {
					return err
				}
			}
		}
		if !more {
			return nil
		}
		time.Sleep(followInterval)
	}
}

// readChunks returns the length of the whole chunks that it has read.
func readChunks(path string, offset int64, use func(Chunk) error) (n int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, nil // it has just given way to a newer part
	}
	defer f.Close()
	for r := bufio.NewReader(io.NewSectionReader(f, offset, 2*maxPart)); ; {
		var c Chunk
		var size int
		line, err := r.ReadString('\n')
		if _, bad := fmt.Sscanf(line, "%d %q %d %d\n", &c.Instance, &c.Host, &c.Stream, &size); err != nil || bad != nil || size < 0 || size > maxPart {
			return n, nil
		}
		c.Data = make([]byte, size)
		if _, err := io.ReadFull(r, c.Data); err != nil {
			return n, nil
		}
		n += int64(len(line) + size)
		if err := use(c); err != nil {
			return n, err
		}
	}
}
