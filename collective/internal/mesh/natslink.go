package mesh

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// commandSize is the size of a full frame with the command around it. A server reads
// 64 KiB at a time, and allocates and copies any message that two reads share. At
// this size that is one message in four, or none while the reads keep in step.
const commandSize = 16 << 10

// A natsLink publishes on one member's subject.
type natsLink struct {
	*server
	subject  string
	maxFrame int

	// The frames that Write has held back, as commands for the bypass. The text
	// is all of them but the payloads, which stay where they are.
	commands [][]byte
	text     []byte
	queued   int // bytes of text that are in commands
}

func newNATSLink(s *server, subject string) *natsLink {
	size := largestFrame
	if s.socket.open.Load() {
		size = commandSize - len(fmt.Sprintf("PUB %s %d\r\n\r\n", subject, commandSize))
	}
	return &natsLink{server: s, subject: subject, maxFrame: min(size, int(s.conn.MaxPayload()))}
}

func (l *natsLink) MaxFrame() int { return l.maxFrame }

func (l *natsLink) Write(parts [][]byte, more bool) error {
	if !l.socket.open.Load() {
		return withJoined(parts, func(frame []byte) error { return l.conn.Publish(l.subject, frame) })
	}
	l.text = append(append(append(l.text, "PUB "...), l.subject...), ' ')
	l.text = append(strconv.AppendInt(l.text, int64(total(parts)), 10), lineEnd...)
	l.text = append(l.text, parts[0]...)
	l.commands = append(append(l.commands, l.text[l.queued:]), parts[1:]...)
	l.text, l.queued = append(l.text, lineEnd...), len(l.text)
	if more {
		return nil
	}
	l.commands = append(l.commands, lineEnd)
	err := l.socket.send(l.commands)
	l.commands, l.text, l.queued = l.commands[:0], l.text[:0], 0
	return err
}

func (l *natsLink) hello(ctx context.Context) error {
	_, err := l.conn.RequestWithContext(ctx, l.subject, nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return ErrAbsent
	}
	return err
}

func (l *natsLink) Absent(ctx context.Context) bool {
	err := l.hello(ctx)
	return errors.Is(err, ErrAbsent) || errors.Is(err, nats.ErrConnectionClosed)
}
