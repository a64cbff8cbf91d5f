package launch

import (
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"
)

// Prefix sets polaunch's own messages apart from the program's.
const Prefix = "polaunch:"

// NewLogger writes messages for people. When verbose, each has the time since the start.
func NewLogger(w io.Writer, verbosity int) zerolog.Logger {
	start := time.Now()
	console := zerolog.ConsoleWriter{
		Out:        w,
		NoColor:    true,
		PartsOrder: []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FormatLevel: func(level any) string {
			label := Prefix
			if verbosity > 0 {
				label += fmt.Sprintf(" %.3fs", time.Since(start).Seconds())
			}
			if level == zerolog.LevelWarnValue {
				label += " warning:"
			}
			return label
		},
	}
	levels := []zerolog.Level{zerolog.InfoLevel, zerolog.DebugLevel, zerolog.TraceLevel}
	return zerolog.New(zerolog.SyncWriter(console)).Level(levels[min(verbosity, len(levels)-1)])
}
