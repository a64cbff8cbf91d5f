package wire

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
)

const linePrefix = "polaunch-data "

// lines carries bytes as lines of text. That survives what lies between the
// launcher and a remote agent's standard streams: srun holds back unfinished
// lines, and login scripts print greetings, which the reader skips.
type lines struct {
	r       *bufio.Reader
	pending []byte
	io.WriteCloser
}

// Lines returns a stream for a [Peer] over a process's standard streams. Closing it closes w.
func Lines(r io.Reader, w io.WriteCloser) io.ReadWriteCloser {
	return &lines{r: bufio.NewReader(r), WriteCloser: w}
}

func (l *lines) Write(p []byte) (int, error) {
	line := append(base64.StdEncoding.AppendEncode([]byte(linePrefix), p), '\n')
	if _, err := l.WriteCloser.Write(line); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (l *lines) Read(p []byte) (int, error) {
	for len(l.pending) == 0 {
		line, err := l.r.ReadBytes('\n')
		if err != nil {
			return 0, err
		}
		if _, text, ok := bytes.Cut(line, []byte(linePrefix)); ok {
			if l.pending, err = base64.StdEncoding.AppendDecode(nil, text); err != nil {
				return 0, err
			}
		}
	}
	n := copy(p, l.pending)
	l.pending = l.pending[n:]
	return n, nil
}
