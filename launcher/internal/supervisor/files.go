package supervisor

import (
	"path/filepath"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/folder"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// serveFile runs off the event loop. A file system that stalls is no fault of an
// instance, and a restart would not cure it, so the user is only told, once.
func (s *supervisor) serveFile(m wire.Message, attempt int, r folder.Request) {
	notice := time.AfterFunc(s.HangTimeout, func() {
		s.mailbox.post(func() {
			if !s.slowFiles {
				s.slowFiles = true
				s.Log.Warn().Msgf("still waiting, after %v, for the file system that holds %s", s.HangTimeout, filepath.Join(r.Folder, r.Name))
			}
		})
	})
	defer notice.Stop()
	response, err := s.files.Do(attempt, r)
	m.Reply(response, err)
	wire.Recycle(r)
	wire.Recycle(response)
}

// fenceFiles waits out the requests of an attempt that is over, and refuses any more.
func (s *supervisor) fenceFiles() {
	s.stuckFiles = !s.unlessOverdue(func() { s.files.Admit(-1) })
}
