package launcher

import (
	"cmp"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/jobs"
)

// register gives the job its id, and lets other terminals find it.
func (s *session) register(job Job) (err error) {
	s.about = jobs.Job{ID: strings.ToLower(rand.Text()[:jobIDLength]), Name: job.Name, Command: job.describe(), PID: os.Getpid(), Started: time.Now()}
	s.about.Dir, _ = filepath.Abs(job.Dir)
	id := s.about.ID
	s.started = sync.OnceFunc(func() {
		if job.Started != nil {
			job.Started(id)
		}
	})
	if job.Name != "" && (!jobName().MatchString(job.Name) || utf8.RuneCountInString(job.Name) > 64) {
		return fault.Inputf("--name: %q is not up to 64 letters, digits, dots, dashes and underscores", job.Name)
	}
	if s.status, err = jobs.NewPublisher(id); err == nil {
		err = s.status.Serve(s.answer)
	}
	var unrecorded error
	if job.Record || job.Name != "" {
		s.record, unrecorded = jobs.NewRecorder(s.about, s.status.Socket())
	}
	s.status.Publish(s.about)
	return cmp.Or(unrecorded, err)
}

var jobName = lazyregexp.New(`^[\pL\pN][\pL\pN._-]*$`)

// describe leaves out of a command whatever may be a secret.
func (j *Job) describe() []string {
	command := slices.Clone(j.Command)
	if j.Builtin || j.Programs != nil {
		command = append([]string{"polaunch"}, os.Args[1:]...)
	}
	hidden := slices.Concat(append(slices.Collect(maps.Values(j.InstanceEnv)), j.Env)...)
	for _, p := range j.Programs {
		hidden = append(hidden, p.Env...)
	}
	for i, word := range command {
		gives := func(entry string) bool { return strings.Contains(word, entry) || strings.HasSuffix(entry, "="+word) }
		if (j.Builtin || j.Programs != nil) && i > 0 && slices.ContainsFunc(hidden, gives) {
			command[i] = jobs.Hidden
		}
	}
	return jobs.Redact(command)
}
