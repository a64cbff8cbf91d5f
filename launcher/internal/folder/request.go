package folder

import (
	"io/fs"
	"time"
)

// HostWindow is how many requests of one host may be on their way at once.
const HostWindow = 16

// Op is what a request does. The values cross the wire: add new ones last.
type Op int

// The operations. All but Open take a Name inside the folder.
const (
	Open   Op = iota // make and lock the folder
	Touch            // make the file and its parents if need be, and cut it to Offset bytes unless that is negative
	Write            // Data at Offset
	Read             // Length bytes at Offset, or fewer at the end; at most wire.PieceSize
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
