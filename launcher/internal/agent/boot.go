package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/polaunch/polaunch/internal/broker"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/fdlimit"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/mpi"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/program"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// answerBoot serves the calls on the agent's standard streams.
func (a *agent) answerBoot(m wire.Message) {
	switch body := m.Body.(type) {
	case control.Boot:
		m.Reply(a.boot(body))
	case syncdir.Request:
		m.Reply(a.sync(body))
	case control.Bind:
		m.Reply(a.bind(body))
	default:
		m.Refuse()
	}
}

func (a *agent) boot(boot control.Boot) (_ control.HostInfo, err error) {
	a.job, a.program, a.env = boot.Settings, boot.Program, os.Environ()
	if boot.Env != nil {
		a.env = environ.Inherit(boot.Env, a.env)
	}
	a.env = slices.DeleteFunc(a.env, func(entry string) bool {
		return strings.HasPrefix(entry, "POLAUNCH_TOKEN=") || mpi.Inherited().MatchString(entry)
	})
	if err := CheckFileLimit(); err != nil {
		return a.host, err
	}
	if a.topology, err = numa.Inherited(); err != nil {
		return a.host, err
	}
	if a.host, err = address.Observe(); err != nil {
		return a.host, err
	}
	a.host.Kernels = kernel.Best()
	if a.reaper.Limited != nil {
		a.host.Warning = fmt.Sprintf("processes that leave their process group may outlive the job (%v)", a.reaper.Limited)
	}
	if len(boot.Commands) > 0 {
		err = a.findPrograms(boot.ListFiles)
	}
	return a.host, fault.Mark(fault.Input, err)
}

// minFiles leaves room for [listenerFD].
const minFiles = 128

// CheckFileLimit refuses a limit of open files under which no job could start.
func CheckFileLimit() error {
	if limit := fdlimit.Limit(); limit < minFiles {
		return fault.Inputf("too many open files: ulimit -n is %d, and polaunch needs at least %d", limit, minFiles)
	}
	return nil
}

// findPrograms enters the working directory and looks at each command as its instances would.
func (a *agent) findPrograms(listFiles bool) error {
	if a.copy != nil {
		a.moveIntoCopy()
	}
	if err := os.Chdir(a.program.Dir); err != nil {
		return fmt.Errorf("the working directory %s must exist on every host, unless --sync copies it: %w", a.program.Dir, errors.Unwrap(err))
	}
	a.env = append(a.env, "PWD="+a.program.Dir)
	if a.program.Builtin {
		self, err := os.Executable()
		a.paths, a.program.Commands[0].Args = []string{self}, append([]string{self}, a.program.Commands[0].Args...)
		return err
	}
	for _, command := range a.program.Commands {
		for _, entry := range slices.Concat(a.env, a.program.Extra, command.Env) {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok {
				_ = os.Setenv("PATH", path)
			}
		}
		path, err := program.Find(command.Args)
		if err != nil {
			return err
		}
		known := program.Read(slices.Concat(command.Args, a.program.Extra, command.Env))
		a.paths, a.commands, a.python = append(a.paths, path), append(a.commands, known), a.python || known.Python()
		a.linksMPI = a.linksMPI || !a.program.NoMPI && known.LinksMPI()
	}
	if listFiles {
		a.host.Files = a.listFiles()
	}
	return a.checkPython()
}

func (a *agent) listFiles() (files []control.File) {
	for _, command := range a.program.Commands {
		if !a.program.Builtin {
			files = append(files, program.Read(command.Args).Files()...)
		}
	}
	return files
}

// bind gets the agent ready for a launcher's links, in place of any that it has had: a job
// that grows beyond its machine needs other listeners, and a node may get another leader.
func (a *agent) bind(bind control.Bind) (bound control.Bound, err error) {
	a.abandon()
	a.attached.Lock()
	defer a.attached.Unlock()
	if bind.Addr != a.addr || bind.Encrypt != a.job.Encrypt {
		if err := a.listen(bind); err != nil {
			return bound, err
		}
	}
	bound = control.Bound{NATS: a.nats, Gossip: a.member.Addr(), Held: a.shards.held()}
	if t := a.current.Load(); t != nil {
		bound.Attempts = t.Attempt + 1
	}
	if a.glooInterface, err = address.ForGloo(a.ctx, a.host, a.addr); err != nil && a.python && os.Getenv("GLOO_SOCKET_IFNAME") == "" {
		bound.Warning = err.Error()
	}
	return bound, nil
}

// listen opens the agent's listeners. They last as long as its process.
func (a *agent) listen(bind control.Bind) error {
	a.addr, a.job.Encrypt = bind.Addr, bind.Encrypt
	server, err := broker.Start(broker.Options{Host: a.addr.String(), Secret: a.job.Secret, TLS: a.job.Encrypt})
	if err != nil {
		return err
	}
	a.nats = server.Addr().String()
	a.shards.use(a.job)
	if a.member, err = gossip.Start(a.job, gossip.Options{Name: gossip.AgentName(a.nats), Addr: a.addr.String()}); err != nil {
		return err
	}
	handlers := map[string]func(wire.Message){
		control.LinkControl:   a.answerLauncher,
		control.LinkOutput:    a.answerConsole,
		control.LinkFiles:     func(m wire.Message) { a.attach(control.LinkFiles, m) },
		control.LinkSnapshots: a.shards.answer,
	}
	var listeners errgroup.Group
	for purpose, handle := range handlers {
		accept := func(stream io.ReadWriteCloser) { wire.NewPeer(stream, handle) }
		listeners.Go(func() error { return wire.Listen(context.Background(), a.nats, a.job.Credentials(), purpose, accept) })
	}
	return listeners.Wait()
}
