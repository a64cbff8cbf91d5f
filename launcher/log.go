package launcher

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

// newLogger writes messages for people. When verbose, each has the time since the start.
func newLogger(w io.Writer, verbosity int) zerolog.Logger {
	start := time.Now()
	lines := zerolog.ConsoleWriter{
		Out:        w,
		NoColor:    true,
		PartsOrder: []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FormatLevel: func(level any) string {
			label := "polaunch:"
			if verbosity > 0 {
				label += fmt.Sprintf(" %.3fs", time.Since(start).Seconds())
			}
			if level == zerolog.LevelWarnValue {
				label += " warning:"
			}
			return label
		},
	}
	return zerolog.New(lines).Level(levels[supervisor.Info+supervisor.Level(min(max(verbosity, 0), 2))])
}

var levels = [...]zerolog.Level{
	supervisor.Warning: zerolog.WarnLevel, supervisor.Info: zerolog.InfoLevel,
	supervisor.Debug: zerolog.DebugLevel, supervisor.Trace: zerolog.TraceLevel,
}

// serialize makes a writer safe for several goroutines. A file is so already,
// and must be seen to be one if it is a terminal.
func serialize(w io.Writer, mu *sync.Mutex) io.Writer {
	switch w.(type) {
	case nil:
		return io.Discard
	case *os.File:
		return w
	}
	return lockedWriter{w, mu}
}

type lockedWriter struct {
	w  io.Writer
	mu *sync.Mutex
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
