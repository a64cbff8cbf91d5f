package replica

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/polaunch/polaunch/internal/atomicfile"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/optimizer"
)

// A file is the line "polaunch executable 1", the SHA-256 of the rest as a line of hex, and an image
// as JSON. A file whose first line or checksum is wrong is never decoded.
const (
	fileMagic  = "polaunch executable "
	fileFormat = "1"
)

// image is what a file holds of an executable. The names of its fields, at any depth, are the file's format.
type image struct {
	Release   string
	Options   Options
	Optimizer optimizer.Config
	Program   *ir.Program
	Metadata  map[string]string `json:",omitempty"`
	CacheKey  string            `json:",omitempty"`
}

// Save writes the compiled program and its options to a file, with the caller's metadata.
// Weights are no part of it, and neither are callbacks and custom ops, which are Go code.
func (e *Executable) Save(path string, metadata map[string]string) error {
	img := e.img
	img.Metadata = metadata
	if err := img.write(path); err != nil {
		return misuse("", "cannot save the executable as %s: %w", path, err)
	}
	return nil
}

// Load reads a file that [Executable.Save] or the cache wrote. It refuses any other, and a damaged one.
func Load(path string) (*Executable, error) {
	var img image
	if err := img.read(path); err != nil {
		return nil, misuse("", "%w", err)
	}
	if img.Program == nil || len(img.Program.Phases) == 0 || img.Options.Validate() != nil {
		return nil, misuse("", "%s: the executable holds no program that this release can run", path)
	}
	return newExecutable(img), nil
}

func (img *image) write(path string) error {
	body, err := json.Marshal(img)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "%s%s\n%x\n%s", fileMagic, fileFormat, sha256.Sum256(body), body)
		return err
	})
}

// read goes no further than a buffer's length into a file of another kind. Its errors name the file.
func (img *image) read(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r := bufio.NewReader(f)
	line, err := r.ReadSlice('\n')
	version, ours := strings.CutPrefix(strings.TrimSpace(string(line)), fileMagic)
	if err != nil || !ours {
		return fmt.Errorf("%s: not a polaunch executable", path)
	}
	if version != fileFormat {
		return fmt.Errorf("%s: an executable of format %.20q, and this release reads format %s; compile it again", path, version, fileFormat)
	}
	rest, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	sum, body, _ := bytes.Cut(rest, []byte("\n"))
	if string(sum) != fmt.Sprintf("%x", sha256.Sum256(body)) {
		return fmt.Errorf("%s: the executable is truncated or damaged; compile it again", path)
	}
	if err := json.Unmarshal(body, img); err != nil {
		return fmt.Errorf("%s: the executable is malformed: %w", path, err)
	}
	return nil
}
