package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// maxListed bounds the files, and the versions of each, that a message names.
const maxListed = 8

// compareFiles refuses hosts that would run different code. Data may differ on purpose, as
// each host's own shard does, and so only gets a warning.
func (b *Agents) compareFiles(ctx context.Context, agents []*Agent, model *Agent) error {
	if model != nil {
		ctx, cancel := b.withAnswerTimeout(ctx)
		defer cancel()
		now, _ := wire.Ask[control.ListFiles](ctx, model.Control, control.ListFiles{}) // one that is lost has none
		agents = append([]*Agent{{Host: model.Host, HostInfo: control.HostInfo{Files: now.Files}}}, agents...)
	}
	var files []control.File
	holders := map[string]map[string][]string{} // of each file, the hosts by digest
	for _, a := range agents {
		for _, f := range a.Files {
			if holders[f.Name] == nil {
				files, holders[f.Name] = append(files, f), map[string][]string{}
			}
			if with := holders[f.Name][f.Digest]; len(with) == 0 || with[len(with)-1] != a.Host.Name {
				holders[f.Name][f.Digest] = append(with, a.Host.Name)
			}
		}
	}
	warnings := 0
	for _, f := range files {
		versions := holders[f.Name]
		if len(versions) == 1 {
			continue
		}
		text := fmt.Sprintf("%s differs between hosts:%s", f.Name, describeVersions(versions))
		if _, missing := versions[""]; f.Code && !missing && !b.AllowDifferentFiles {
			return fault.Inputf("%s\n  copy one version to all hosts, or add --allow-different-files", text)
		}
		if warnings++; warnings <= maxListed {
			b.Log.Warn().Msg(text)
		}
	}
	return nil
}

func describeVersions(versions map[string][]string) (text string) {
	var lines []string
	for digest, names := range versions {
		if more := len(names) - maxListed; more > 0 {
			names = append(names[:maxListed], fmt.Sprintf("and %d more", more))
		}
		lines = append(lines, fmt.Sprintf("\n  %s: %s", strings.Join(names, ", "), cmp.Or(digest, "no such file")))
	}
	slices.Sort(lines)
	return strings.Join(lines[:min(len(lines), maxListed)], "")
}

// sync gives a host its copy of the user's folder.
func (b *Agents) sync(ctx context.Context, a *Agent) error {
	call := func(r syncdir.Request) (syncdir.Reply, error) {
		ctx, cancel := context.WithTimeout(ctx, control.AnswerTimeout)
		defer cancel()
		return wire.Expect[syncdir.Reply](a.conn.Call(ctx, r))
	}
	reply, err := call(syncdir.Request{Key: syncdir.Key(b.Sync.Dir, a.Host.Target()), Job: b.Job, Entries: b.Sync.Entries})
	if err != nil {
		return err
	}
	b.Log.Info().Msgf("%s runs in %s (%s sent)", a.Host.Name, reply.Path, plural.Count(len(reply.Missing), "file"))
	return b.Sync.Send(reply.Missing, func(pieces []syncdir.Piece) error {
		_, err := call(syncdir.Request{Pieces: pieces})
		return err
	})
}
