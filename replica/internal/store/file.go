package store

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/polaunch/polaunch/internal/atomicfile"
)

const (
	magic  = "polaunch executable "
	format = "1"
)

// Write replaces the file at path with one that holds v.
func Write(path string, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "%s%s\n%x\n%s", magic, format, sha256.Sum256(body), body)
		return err
	})
}

// Read fills v from the file at path. Its errors name the file.
func Read(path string, v any) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := decode(bufio.NewReader(f), v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// decode reads no further than a buffer's length into a file of another kind.
func decode(r *bufio.Reader, v any) error {
	line, err := r.ReadSlice('\n')
	version, ours := strings.CutPrefix(strings.TrimSpace(string(line)), magic)
	if err != nil || !ours {
		return errors.New("not a polaunch executable")
	}
	if version != format {
		return fmt.Errorf("an executable of format %.20q, and this release reads format %s; compile it again", version, format)
	}
	rest, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	sum, body, _ := strings.Cut(string(rest), "\n")
	if sum != fmt.Sprintf("%x", sha256.Sum256([]byte(body))) {
		return errors.New("the executable is truncated or damaged; compile it again")
	}
	if err := json.Unmarshal([]byte(body), v); err != nil {
		return fmt.Errorf("the executable is malformed: %w", err)
	}
	return nil
}
