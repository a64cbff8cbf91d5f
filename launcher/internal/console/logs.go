package console

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/internal/fault"
)

// OpenLogs makes the job's folder in LogDir, if that is set. The folder gets
// attempt-A/instance-I.log with both streams of each instance, and report.txt if the
// job fails.
func (c *Console) OpenLogs(job string, log zerolog.Logger) error {
	if c.LogDir == "" {
		return nil
	}
	dir := filepath.Join(c.LogDir, job)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fault.Inputf("--log-dir: %w", err)
	}
	c.mu.Lock()
	c.logs = dir
	c.mu.Unlock()
	log.Info().Msgf("logs go to %s", dir)
	return nil
}

func (c *Console) createLog(attempt, instance int) (log *os.File, err error) {
	if c.logs == "" {
		return nil, nil
	}
	dir := filepath.Join(c.logs, fmt.Sprint("attempt-", attempt))
	if err = os.MkdirAll(dir, 0o777); err == nil {
		log, err = os.Create(filepath.Join(dir, fmt.Sprintf("instance-%d.log", instance)))
	}
	if err != nil {
		return nil, fault.Inputf("--log-dir: %w", err)
	}
	return log, nil
}

func (c *Console) keepReport(report string) {
	if c.logs == "" || report == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(c.logs, "report.txt"), []byte(report+"\n"), 0o666); err != nil {
		fmt.Fprintln(c.messages, "polaunch: warning: --log-dir:", err)
	}
}
