// Package textfile turns the bytes of a user's file into UTF-8 text.
package textfile

import (
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/polaunch/polaunch/internal/fault"
)

// NewReader drops a byte order mark from r, and decodes UTF-16 if the mark says so.
// Other bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the text of a file of at most limit bytes.
// Its errors name the file and are of kind [fault.Input].
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), limit+1))
	if err == nil && int64(len(text)) > limit {
		err = fmt.Errorf("%s is larger than the limit of %s", path, humanize.IBytes(uint64(limit)))
	}
	if err != nil {
		return nil, fault.Mark(fault.Input, err)
	}
	return text, nil
}
