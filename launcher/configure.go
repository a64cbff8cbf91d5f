package launcher

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/secret"
	"github.com/polaunch/polaunch/launcher/internal/bootstrap"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/numa"
	"github.com/polaunch/polaunch/launcher/internal/remote"
	"github.com/polaunch/polaunch/launcher/internal/supervisor"
	"github.com/polaunch/polaunch/launcher/internal/syncdir"
)

const (
	defaultGrace             = 10 * time.Second
	defaultHangTimeout       = 15 * time.Second
	defaultCollectiveTimeout = 30 * time.Minute
	// defaultJoinTimeout allows for a scheduler that starts the nodes minutes apart.
	defaultJoinTimeout = 10 * time.Minute
	defaultLastCall    = 30 * time.Second
	jobIDLength        = 8
)

// config is a [Job], divided between what decides and what starts the agents.
type config struct {
	machine supervisor.Config
	agents  bootstrap.Config
}

// commandDigest tells whether a leader that is started again is meant for the same job.
func (j *Job) commandDigest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", j.Command, os.Args[1:])))
}

// configure checks the job and fills in its defaults. It starts nothing.
// Previous, if not nil, is how an earlier leader has prepared the same job.
func (s *session) configure(j *Job, previous *control.Boot) (c config, err error) {
	digest, resizable := j.commandDigest(), j.MinNodes > 0 && !j.Builtin && j.Instances == 0
	if previous != nil && j.Builtin {
		j.Command, j.Replicas, j.IPUsPerReplica = previous.Commands[0].Args, previous.Replicas, previous.IPUsPerReplica
		j.Instances, j.InstancesPerHost = previous.Instances, 0
		for i := range j.Rendezvous.nodes {
			if j.MinNodes > 0 {
				j.Rendezvous.nodes[i].Slots = 0
			}
		}
	} else if j.Prepare != nil {
		if err := j.Prepare(j); err != nil {
			return c, err
		}
	}
	c.machine = supervisor.Config{Builtin: j.Builtin, MasterAddr: j.MasterAddr, MasterPort: j.MasterPort, WatchSuspended: j.HangTimeout > 0}
	c.machine.MinNodes, c.machine.Resizable, c.machine.JoinTimeout = j.MinNodes, resizable, cmp.Or(j.Rendezvous.Timeout, defaultJoinTimeout)
	if c.machine.Plan, err = j.Plan(); err != nil {
		return c, err
	}
	if c.machine.Settings, err = j.settings(s.about.ID); err != nil {
		return c, fault.Mark(fault.Input, err)
	}
	if previous != nil {
		c.machine.Settings = previous.Settings
	}
	if j.Kernels != "" {
		set, err := kernel.Parse(j.Kernels)
		if err != nil {
			return c, fault.Inputf("--kernels: %w", err)
		}
		c.machine.Kernels = &set
	}
	c.agents = bootstrap.Config{
		Settings: c.machine.Settings, Open: j.opener(c.machine.Plan), Subnet: j.Subnet, ChosenEncrypt: j.Encrypt,
		AllowDifferentFiles: j.AllowDifferentFiles, Console: s.console.Serve, Log: s.log,
	}
	p := c.machine.Plan
	c.agents.Origin = control.Origin{CommandDigest: digest, Instances: len(p.Instances), Replicas: p.Replicas, IPUsPerReplica: p.IPUsPerReplica}
	if c.agents.Program, err = j.program(); err != nil || j.Sync == "" {
		return c, err
	}
	if c.agents.Program.Synced, err = filepath.Abs(j.Sync); err == nil {
		c.agents.Sync, err = syncdir.Freeze(c.agents.Program.Synced, c.machine.Job)
	}
	if err == nil {
		if c.agents.Program.Dir, err = c.agents.Sync.WorkingDir(c.agents.Program.Dir, j.Dir != ""); err != nil {
			c.agents.Sync.Close()
		}
	}
	if err != nil {
		return c, fault.Inputf("--sync %s: %w", j.Sync, err)
	}
	return c, nil
}

func (j *Job) program() (p control.Program, err error) {
	p = control.Program{
		Builtin: j.Builtin, Extra: j.Env, InstanceExtra: j.InstanceEnv, NameNetwork: j.Subnet != "",
		Binding: j.BindTo, ReportBindings: j.ReportBindings, NoMPI: j.NoMPI,
	}
	if j.BindTo != "" && j.BindTo != numa.ToCore && j.BindTo != numa.ToNode {
		return p, fault.Inputf("an instance is bound to a core or a numa node, not to %q", j.BindTo)
	} else if j.BindTo == "" && j.NUMA {
		p.Binding = numa.ToShare
	}
	if j.Command != nil {
		p.Commands = []control.Command{{Args: j.Command}}
	}
	for _, program := range j.Programs {
		p.Commands = append(p.Commands, control.Command{Args: program.Command, Env: program.Env, Instances: program.Instances})
	}
	if p.Dir, err = filepath.Abs(j.Dir); err == nil {
		err = j.configurePython(&p)
	}
	return p, err
}

func (j *Job) settings(id string) (s control.Settings, err error) {
	s = control.Settings{
		Job: id, Secret: secret.New(), Payload: j.Payload,
		Transport: cmp.Or(j.Transport, string(collective.Auto)), Algorithm: j.Algorithm,
		Offline: j.Offline, CachePath: j.CachePath, MaxRestarts: j.MaxRestarts,
		Rejoin:            j.Meets() && (j.MaxRestarts > 0 || j.MinNodes > 0),
		Grace:             cmp.Or(j.Grace, defaultGrace).Truncate(time.Millisecond),
		HangTimeout:       cmp.Or(j.HangTimeout, defaultHangTimeout),
		CollectiveTimeout: cmp.Or(j.CollectiveTimeout, defaultCollectiveTimeout),
		NATSURL:           j.NATSURL,
		NATSEncrypt:       j.NATSCA+j.NATSCert+j.NATSKey != "" || *cmp.Or(j.Encrypt, new(leavesMachine(j.NATSURL))),
	}
	read := func(flag, path string) (content []byte) {
		if path != "" && err == nil {
			if content, err = os.ReadFile(path); err != nil {
				err = fmt.Errorf("%s: %w", flag, err)
			}
		}
		return content
	}
	s.NATSCredentials, s.NATSCA = read("--nats-creds", j.NATSCredentials), read("--nats-ca", j.NATSCA)
	s.NATSCert, s.NATSKey = read("--nats-cert", j.NATSCert), read("--nats-key", j.NATSKey)
	if err == nil {
		_, err = s.ClusterOptions()
	}
	return s, err
}

// leavesMachine reports whether any of a NATS cluster's URLs is of another host than loopback.
func leavesMachine(urls string) bool {
	return urls != "" && slices.ContainsFunc(strings.Split(urls, ","), func(text string) bool {
		if !strings.Contains(text, "://") {
			text = "nats://" + strings.TrimSpace(text)
		}
		u, err := url.Parse(strings.TrimSpace(text))
		return err != nil || !hosts.Host{Name: u.Hostname()}.Local()
	})
}

// opener chooses the way onto each host.
func (j *Job) opener(p Plan) func(context.Context, hosts.Host) (*remote.Conn, error) {
	r, ssh := remote.New(), j.SSHCommand
	if len(ssh) == 0 {
		ssh = []string{"ssh"}
	}
	return func(ctx context.Context, host hosts.Host) (*remote.Conn, error) {
		switch {
		case p.Slurm:
			return r.Srun(ctx, host)
		case host.Local():
			return remote.Local(nil)
		}
		return r.SSH(ctx, ssh, host)
	}
}
