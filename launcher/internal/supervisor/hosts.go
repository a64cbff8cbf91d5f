package supervisor

import (
	"slices"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/kernel"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/launcher/internal/fleet"
	"github.com/polaunch/polaunch/launcher/internal/verdict"
)

// host is one agent's life, as the launcher sees it.
type host struct {
	*fleet.Agent
	buddy  *host
	silent time.Duration

	lost   string // why, once it is
	lostAt time.Time
	// revivable says that only the agent has gone, so a new one might start there.
	revivable bool
}

func (s *supervisor) startAgents(list []hosts.Host, required int) (agents []*fleet.Agent, err error) {
	retries := s.MaxRestarts
	if s.Plan.Rendezvous {
		retries = 0
	}
	err = s.await(func() (err error) {
		agents, err = s.fleet.Start(s.ctx, list, required, retries)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, agent := range agents {
		if agent.Err != nil {
			s.fleet.Retire(agent)
			continue
		}
		h := &host{Agent: agent}
		s.hosts[agent.Host.Name] = h
		go func() {
			agent.Wait()
			at := time.Now()
			why := agent.Why()
			s.mailbox.post(func() { s.lose(h, why, at, true) })
		}()
	}
	return agents, nil
}

// startHosts starts the spares too, so that a fault in one shows now and not when it is needed.
func (s *supervisor) startHosts() error {
	agents, err := s.startAgents(s.Plan.AllHosts(), len(s.Plan.Hosts))
	if err != nil {
		return err
	}
	s.kernels = ^kernel.Set(0)
	for _, agent := range agents {
		switch name := agent.Host.Name; {
		case agent.Err != nil:
			s.dropSpare(name, agent.Err.Error())
		case s.Kernels != nil && agent.Kernels < *s.Kernels:
			return fault.Inputf("--kernels is %v, but the best that %s can run is %v", *s.Kernels, name, agent.Kernels)
		default:
			s.kernels = min(s.kernels, agent.Kernels)
		}
	}
	if s.Kernels != nil {
		s.kernels = *s.Kernels
	}
	return nil
}

func (s *supervisor) dropSpare(name, why string) {
	s.Log.Warn().Msgf("going on without the spare host %s: %s", name, why)
	s.Plan.Spares = slices.DeleteFunc(slices.Clone(s.Plan.Spares), func(h hosts.Host) bool { return h.Name == name })
	delete(s.hosts, name)
}

func (h *host) failure() verdict.Failure {
	return verdict.Failure{
		Instance: verdict.NoInstance, Host: h.Host.Name, At: h.lostAt,
		Kind: fault.Recoverable, External: true, Code: 1, What: "was lost", Message: h.lost,
	}
}

// lose gives a host up. Its links are closed, so it can do no harm if it returns.
func (s *supervisor) lose(h *host, why string, at time.Time, revivable bool) {
	if h.lost != "" {
		return
	}
	h.lost, h.lostAt, h.revivable = why, at, revivable && !s.Plan.Rendezvous
	s.fleet.Retire(h.Agent)
	if slices.Contains(s.Plan.Spares, h.Host) {
		s.dropSpare(h.Host.Name, why)
		s.replaceBuddy(h)
	}
	if a := s.attempt; a != nil && a.pending[h] {
		delete(a.pending, h)
		if a.exited < len(a.instances) {
			s.fail(h.failure())
		}
	}
}

// stopped notes the end of a host's part in the attempt. An agent with an instance
// that it cannot kill is given up, since it would wait for that in every attempt.
func (s *supervisor) stopped(h *host, stuck []int) {
	delete(s.attempt.pending, h)
	for _, index := range stuck {
		s.Log.Warn().Msgf("instance %d on %s (pid %d) has outlived SIGKILL and is left there: a driver, a file system or a debugger holds it",
			index, h.Host.Name, s.attempt.instances[index].pid)
		s.lose(h, "it cannot end an instance", time.Now(), true)
	}
}

// replaceHosts makes a plan without the hosts that are lost or broken. A spare
// comes first, then a new agent on the same host, then the survivors. It says
// what has moved, if anything has.
func (s *supervisor) replaceHosts(cause verdict.Failure) (moved string, err error) {
	if cause.Kind == fault.HostBroken {
		s.lose(s.hosts[cause.Host], cause.Message, cause.At, false)
	}
	var retired []string
	var revived []hosts.Host
	for _, place := range s.Plan.Hosts {
		switch h := s.hosts[place.Name]; {
		case h.lost == "":
		case h.revivable:
			revived = append(revived, h.Host)
		default:
			retired = append(retired, place.Name)
		}
	}
	// The hosts that cannot come back have the first claim on the spares.
	for len(revived) > 0 && len(retired) < len(s.Plan.Spares) {
		retired, revived = append(retired, revived[0].Name), revived[1:]
	}
	agents, err := s.startAgents(revived, 0)
	if err != nil {
		return "", err
	}
	for _, agent := range agents {
		if agent.Err != nil {
			s.Log.Warn().Msgf("no new agent starts on %s: %v", agent.Host.Name, agent.Err)
			retired = append(retired, agent.Host.Name)
		}
	}
	if len(retired) > 0 {
		next, err := s.Plan.Without(retired...)
		if err != nil {
			return "", err
		}
		s.Plan = next
		moved = next.Reason
		for _, name := range retired {
			delete(s.hosts, name)
		}
	}
	return moved, nil
}
