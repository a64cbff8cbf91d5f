package agent

import (
	"cmp"

	"github.com/polaunch/polaunch/internal/synced"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
)

// sync builds this host's copy of the user's folder. The agent holds it for as long as it lives.
func (a *agent) sync(r syncdir.Request) (reply syncdir.Reply, err error) {
	if a.copy == nil {
		if a.copy, err = syncdir.Open(r.Key, r.Job); err != nil {
			return reply, err
		}
		reply.Missing, err = a.copy.Fill(r.Entries)
	}
	for _, piece := range r.Pieces {
		err = cmp.Or(err, a.copy.Write(piece))
	}
	reply.Path = a.copy.Path()
	return reply, err
}

// moveIntoCopy has the working directory, and any argument that names one of the folder's files in full, lead into the copy.
func (a *agent) moveIntoCopy() {
	folder := synced.Folder{Original: a.program.Synced, Copy: a.copy.Path()}
	a.env = append(a.env, folder.Variables()...)
	if dir := folder.Path(a.program.Dir); dir != a.program.Dir {
		a.program.Dir = dir
	} else {
		a.program.Dir = folder.Copy
	}
	for _, command := range a.program.Commands {
		for i, arg := range command.Args {
			command.Args[i] = folder.Path(arg)
		}
	}
}
