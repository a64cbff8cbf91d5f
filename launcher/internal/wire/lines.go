package wire

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"

	"github.com/polaunch/polaunch/internal/secret"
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

// Encrypt adds TLS, under a key that is made for it alone, to a stream between two ends
// that share no secret yet. What carries the stream has vouched for the other end.
func Encrypt(stream io.ReadWriteCloser, server bool) io.ReadWriteCloser {
	var conn *tls.Conn
	if server {
		config := secret.New().TLS()
		config.ClientAuth, config.SessionTicketsDisabled = tls.NoClientCert, true
		conn = tls.Server(streamConn{stream: stream}, config)
	} else {
		conn = tls.Client(streamConn{stream: stream}, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	}
	return struct {
		io.ReadWriter
		io.Closer
	}{conn, stream}
}

// streamConn has as much of a connection as TLS uses, short of closing it.
type streamConn struct {
	net.Conn
	stream io.ReadWriter
}

func (c streamConn) Read(p []byte) (int, error)  { return c.stream.Read(p) }
func (c streamConn) Write(p []byte) (int, error) { return c.stream.Write(p) }
