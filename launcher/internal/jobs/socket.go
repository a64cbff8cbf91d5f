package jobs

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"
)

// askTimeout is for a launcher that is stopped.
const askTimeout = 30 * time.Second

// Serve answers each question of [Ask], on a goroutine of its own, until Close.
// The socket lies in the user's folder, which nobody else can enter.
func (p *Publisher) Serve(answer func(question string) string) (err error) {
	if p.listener, err = net.Listen("unix", p.base+".sock"); err != nil {
		return err
	}
	go func() {
		for {
			conn, err := p.listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if question, err := io.ReadAll(conn); err == nil {
					_, _ = io.WriteString(conn, answer(string(question)))
				}
			}()
		}
	}()
	return nil
}

// Ask returns the answer of a running job's launcher.
func Ask(id, question string) (string, error) {
	dir, err := folder(false)
	if err != nil {
		return "", err
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(dir, id+".sock")})
	if err != nil {
		return "", fmt.Errorf("reach the launcher of job %s: %w", id, err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(askTimeout))
	_, _ = io.WriteString(conn, question) // a failure shows in the read
	_ = conn.CloseWrite()
	answer, err := io.ReadAll(conn)
	if err != nil {
		return "", fmt.Errorf("the launcher of job %s does not answer: %w", id, err)
	}
	return string(answer), nil
}
