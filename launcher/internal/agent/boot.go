package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/broker"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/gossip"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// answerBoot serves the calls on the agent's standard streams.
func (a *agent) answerBoot(m wire.Message) {
	switch body := m.Body.(type) {
	case control.Boot:
		m.Reply(a.boot(body))
	case control.Bind:
		m.Reply(a.bind(body))
	default:
		m.Refuse()
	}
}

func (a *agent) boot(boot control.Boot) (_ control.Greeting, err error) {
	a.job, a.program, a.env = boot.Settings, boot.Program, os.Environ()
	if boot.Env != nil {
		a.env = environ.Inherit(boot.Env, a.env)
	}
	a.env = slices.DeleteFunc(a.env, func(entry string) bool { return strings.HasPrefix(entry, "POLAUNCH_TOKEN=") })
	if a.topology, err = numa.Inherited(); err != nil {
		return a.network, err
	}
	if len(boot.Command) > 0 { // the doctor has none
		if err := a.findProgram(); err != nil {
			return a.network, fault.Mark(fault.Input, err)
		}
	}
	a.network, err = address.Observe()
	a.network.Kernels = kernel.Best()
	if a.reaper.Limited != nil {
		a.network.Warning = fmt.Sprintf("processes that leave their process group may outlive the job (%v)", a.reaper.Limited)
	}
	return a.network, err
}

// findProgram enters the working directory and looks the program up as an
// instance's own shell would.
func (a *agent) findProgram() (err error) {
	if err := os.Chdir(a.program.Dir); err != nil {
		return fmt.Errorf("the working directory %s must exist on every host: %w", a.program.Dir, errors.Unwrap(err))
	}
	if a.program.Builtin {
		a.path, err = os.Executable()
		a.program.Command = append([]string{a.path}, a.program.Command...)
		return err
	}
	for _, entry := range slices.Concat(a.env, a.program.Extra) {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			_ = os.Setenv("PATH", path)
		}
	}
	name := a.program.Command[0]
	a.path, err = exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return findScript(a.program.Command)
	case errors.Is(err, exec.ErrNotFound):
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			return fmt.Errorf("the program %s is not on PATH; for the file in the working directory, write ./%[1]s", name)
		}
		return fmt.Errorf("the program %s is not on PATH", name)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the program %s does not exist", name)
	}
	return fmt.Errorf("the program %s cannot be run: %w", name, errors.Unwrap(err))
}

// findScript looks for the file that Python is to run, which is the program to the user.
func findScript(command []string) error {
	args := command[1:]
	if len(args) > 0 && args[0] == "-u" {
		args = args[1:]
	}
	if !strings.HasPrefix(filepath.Base(command[0]), "python") || len(args) == 0 ||
		strings.HasPrefix(args[0], "-") || !strings.HasSuffix(args[0], ".py") {
		return nil
	}
	if _, err := os.Stat(args[0]); err != nil {
		return fmt.Errorf("the script %s must exist on every host: %w", args[0], errors.Unwrap(err))
	}
	return nil
}

// bind opens the agent's listeners. They last as long as its process.
func (a *agent) bind(bind control.Bind) (control.Bound, error) {
	a.addr = bind.Addr
	server, err := broker.Start(broker.Options{Host: a.addr.String(), Secret: a.job.Secret, TLS: a.job.Encrypt})
	if err != nil {
		return control.Bound{}, err
	}
	a.nats = server.Addr().String()
	a.shards = newShards(a.job)
	if a.member, err = gossip.Start(a.job, gossip.Options{Name: gossip.AgentName(a.nats), Addr: a.addr.String()}); err != nil {
		return control.Bound{}, err
	}
	handlers := map[string]func(wire.Message){
		control.LinkControl:   a.answerLauncher,
		control.LinkOutput:    func(m wire.Message) { a.attach(control.LinkOutput, m) },
		control.LinkFiles:     func(m wire.Message) { a.attach(control.LinkFiles, m) },
		control.LinkSnapshots: a.shards.answer,
	}
	for purpose, handle := range handlers {
		accept := func(stream io.ReadWriteCloser) { wire.NewPeer(stream, handle) }
		if err := wire.Listen(context.Background(), a.nats, a.job.Credentials(), purpose, accept); err != nil {
			return control.Bound{}, err
		}
	}
	return control.Bound{NATS: a.nats, Gossip: a.member.Addr()}, nil
}
