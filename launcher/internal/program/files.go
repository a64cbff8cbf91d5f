package program

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/polaunch/polaunch/launcher/internal/control"
)

// A file is read whole up to wholeSize. Of a larger one, the size and evenly spaced samples count.
const (
	wholeSize  = 8 << 20
	samples    = 128
	sampleSize = 16 << 10
)

// Files describes the program, and whatever file each other word may name.
func (c Command) Files() (files []control.File) {
	for i, word := range c.words {
		path, code := word, isScript(word)
		if i == 0 || IsPython(word) {
			// A shell or a tool of the system may well differ between hosts.
			code = code || IsPython(word) || strings.Contains(word, "/") && !strings.HasPrefix(strings.TrimPrefix(word, "/usr"), "/bin/")
			path, _ = exec.LookPath(word)
		}
		if !strings.HasPrefix(path, "/proc/") && !strings.HasPrefix(path, "/sys/") {
			files = append(files, control.File{Name: word, Digest: digest(path), Code: code})
		}
	}
	return files
}

func digest(path string) string {
	f, size := openRegular(path)
	if f == nil {
		return ""
	}
	defer f.Close()
	hash := sha256.New()
	if size <= wholeSize {
		_, _ = io.CopyN(hash, f, size)
	} else {
		for i := range int64(samples) {
			_, _ = io.Copy(hash, io.NewSectionReader(f, (size-sampleSize)*i/(samples-1), sampleSize))
		}
	}
	return fmt.Sprintf("%d bytes, digest %x", size, hash.Sum(nil)[:6])
}
