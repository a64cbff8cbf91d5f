package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/launch"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/launcher/internal/console"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/reach"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
)

const (
	defaultHangTimeout       = 15 * time.Second
	defaultCollectiveTimeout = 30 * time.Minute
	jobIDLength              = 8
)

// configure checks the job and fills in its defaults. It starts nothing.
func configure(j launch.Spec) (c supervisor.Config, err error) {
	if j.Settle != nil {
		if err := j.Settle(&j); err != nil {
			return c, err
		}
	}
	if c.Plan, err = j.Place(); err != nil {
		return c, err
	}
	if c.Settings, err = settings(j); err != nil {
		return c, fault.Mark(fault.Input, err)
	}
	if j.Kernels != "" {
		set, err := kernel.Parse(j.Kernels)
		if err != nil {
			return c, fault.Inputf("--kernels: %w", err)
		}
		c.Kernels = &set
	}
	if c.Program, err = program(j); err != nil {
		return c, err
	}
	c.Open, c.Subnet, c.Log = opener(c.Plan, j.SSHCommand), j.Subnet, j.Log
	c.MasterAddr, c.MasterPort, c.WatchSuspended = j.MasterAddr, j.MasterPort, j.HangTimeout > 0
	c.Stdin, c.Ended = j.Stdin, func(error) {}
	c.Console = console.Options{Stdout: j.Stdout, Stderr: j.Stderr, Tag: j.Tag, Show: j.Show}
	if j.LogDir != "" {
		c.Console.LogDir = filepath.Join(j.LogDir, c.Job)
	}
	return c, nil
}

func program(j launch.Spec) (control.Program, error) {
	dir, err := filepath.Abs(j.Dir)
	return control.Program{Command: j.Command, Builtin: j.Builtin, Dir: dir, Extra: j.Env, InstanceExtra: j.InstanceEnv, NUMA: j.NUMA}, err
}

func settings(j launch.Spec) (s control.Settings, err error) {
	s = control.Settings{
		Job: strings.ToLower(rand.Text()[:jobIDLength]), Secret: secret.New(), Payload: j.Payload,
		Transport: cmp.Or(j.Transport, string(collective.Auto)), Algorithm: j.Algorithm,
		NATSURL: j.NATSURL, Encrypt: j.Encrypt, Offline: j.Offline, CachePath: j.CachePath,
		MaxRestarts: j.MaxRestarts, Grace: j.Grace,
		HangTimeout:       cmp.Or(j.HangTimeout, defaultHangTimeout),
		CollectiveTimeout: cmp.Or(j.CollectiveTimeout, defaultCollectiveTimeout),
	}
	_, s.Terminal[0] = console.Size(j.Stdout)
	_, s.Terminal[1] = console.Size(j.Stderr)
	if j.NATSCredentials != "" {
		if s.NATSCredentials, err = os.ReadFile(j.NATSCredentials); err == nil {
			_, err = s.ClusterOptions()
		}
		if err != nil {
			return s, fmt.Errorf("--nats-creds %s: %w", j.NATSCredentials, err)
		}
	}
	return s, nil
}

// opener chooses the way onto each host.
func opener(p plan.Plan, ssh []string) func(context.Context, hosts.Host) (*reach.Conn, error) {
	remote := reach.NewRemote()
	if len(ssh) == 0 {
		ssh = []string{"ssh"}
	}
	return func(ctx context.Context, host hosts.Host) (*reach.Conn, error) {
		switch {
		case p.Slurm:
			return remote.Srun(ctx, host)
		case host.Local():
			return reach.Local(nil)
		}
		return remote.SSH(ctx, ssh, host)
	}
}
