package agent

import (
	"os"
	"path/filepath"
	"strings"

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
		if err == nil {
			err = a.copy.Write(piece)
		}
	}
	reply.Path = a.copy.Path()
	return reply, err
}

// moveIntoCopy has the working directory, PYTHONPATH, and any argument that names one of the folder's files in
// full, lead into the copy. An argument that names a folder stays, since that is where data lies or results go.
func (a *agent) moveIntoCopy() {
	folder := synced.Folder{Original: a.program.Synced, Copy: a.copy.Path()}
	a.env = append(a.env, folder.Variables()...)
	if dir := folder.Path(a.program.Dir); dir != a.program.Dir {
		a.program.Dir = dir
	} else {
		a.program.Dir = folder.Copy
	}
	settings := [][]string{a.env, a.program.Extra}
	for _, command := range a.program.Commands {
		settings = append(settings, command.Env)
		for i, arg := range command.Args {
			command.Args[i] = copyOfFile(folder, arg)
		}
	}
	for _, env := range settings {
		for i, entry := range env {
			if list, ok := strings.CutPrefix(entry, "PYTHONPATH="); ok {
				dirs := filepath.SplitList(list)
				for j, dir := range dirs {
					dirs[j] = folder.Path(dir)
				}
				env[i] = "PYTHONPATH=" + strings.Join(dirs, ":")
			}
		}
	}
}

// copyOfFile reads an argument as PATH or as NAME=PATH.
func copyOfFile(folder synced.Folder, arg string) string {
	start := 0
	if !filepath.IsAbs(arg) {
		start = strings.IndexByte(arg, '=') + 1
	}
	copied := folder.Path(arg[start:])
	if info, err := os.Stat(copied); err != nil || info.IsDir() {
		return arg
	}
	return arg[:start] + copied
}
