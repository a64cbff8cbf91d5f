package jobs

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/fdlimit"
)

// Request is what a command such as stop asks of a running job.
type Request struct {
	Command string
	Host    string `json:",omitempty"`
}

type response struct {
	Text, Error string
	Kind        fault.Kind
}

// Socket returns the path at which the job's launcher takes requests.
func (p *Publisher) Socket() string {
	if p == nil {
		return ""
	}
	return p.base + ".sock"
}

// atSocket calls use with a name for the path that fits a socket's address, of about 100 bytes.
func atSocket[T any](path string, use func(network, address string) (T, error)) (T, error) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		if len(path) > 100 && runtime.GOOS == "linux" {
			path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
		}
		defer dir.Close()
	}
	return use("unix", path)
}

// Serve answers each request of [Ask], on a goroutine of its own, until Close.
// The socket lies in the user's folder, which nobody else can enter.
func (p *Publisher) Serve(answer func(Request) (string, error)) (err error) {
	if p.listener, err = atSocket(p.Socket(), net.Listen); err != nil {
		return err
	}
	p.listener.(*net.UnixListener).SetUnlinkOnClose(false)
	go fdlimit.Serve(p.listener, func(conn net.Conn, asked func()) {
		defer conn.Close()
		var request Request
		if json.NewDecoder(conn).Decode(&request) != nil {
			return
		}
		asked()
		text, err := answer(request)
		r := response{Text: text}
		if err != nil {
			r.Error, r.Kind = err.Error(), fault.KindOf(err)
		}
		_ = json.NewEncoder(conn).Encode(r)
	})
	return nil
}

// SocketOf returns the socket of a job that [List] has.
func SocketOf(id string) (string, error) {
	dir, err := folder(false)
	return filepath.Join(dir, id+".sock"), err
}

// Ask returns the answer of a running job's launcher. The timeout is for one that is stopped.
func Ask(socket string, request Request, timeout time.Duration) (string, error) {
	conn, err := atSocket(socket, net.Dial)
	if err != nil {
		return "", fmt.Errorf("reach the job's launcher: %w", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	_ = json.NewEncoder(conn).Encode(request) // a failure shows in the read
	var r response
	if err := json.NewDecoder(conn).Decode(&r); err != nil {
		return "", fmt.Errorf("the job's launcher does not answer: %w", err)
	}
	if r.Error != "" {
		return r.Text, fault.Errorf(r.Kind, "%s", r.Error)
	}
	return r.Text, nil
}
