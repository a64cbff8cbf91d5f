package supervisor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

// cluster plays the hosts of one job. Each link keeps its order, and all else happens in any.
type cluster struct {
	t *testing.T
	*rand.Rand
	*Machine
	clock time.Time

	queues   map[string][]Event // by host; that of "" holds the results of the launcher's own actions
	order    []string
	agents   map[string]bool
	running  map[string]*control.Start // on hosts whose agent has not been retired
	exited   map[int]bool
	open     bool // the run's folder
	replied  map[*int]bool
	ends     []End
	faults   int
	requests int // that are unanswered
}

func TestEveryJobEndsOnceAndNoAttemptsOverlap(t *testing.T) {
	codes := map[int]int{}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := []int{1, 2, 3, 7, 20, 2, 3, 7, 20, 300}[seed%10]
		config := testConfig(fmt.Sprintf("h[1-%d]%s", n, []string{"", ":3"}[r.IntN(2)]), []string{"", "s1", "s[1-3]"}[r.IntN(3)], n+r.IntN(2*n), r.IntN(4))
		c := &cluster{
			t: t, Rand: r, queues: map[string][]Event{}, agents: map[string]bool{}, running: map[string]*control.Start{},
			replied: map[*int]bool{}, faults: r.IntN(6),
		}
		if kind := r.IntN(4); kind < 2 && config.Plan.Spares == nil {
			config.Plan.Unused = nil // each node has an instance
			config.Rejoin, config.JoinTimeout, config.MinNodes, config.Resizable = true, 20*time.Second, kind*(n+1)/2, kind == 1
		}
		var actions []Action
		c.Machine, actions = New(config)
		c.perform(actions)
		for steps := 0; c.Phase() != Ended; steps++ {
			if steps > 1e6 {
				t.Fatalf("seed %d: the job is still %v", seed, c.Phase())
			}
			c.next()
		}
		if c.step(Tick{}); len(c.ends) != 1 || c.requests != 0 || len(c.running) > 0 && !c.ends[0].Leaving || (c.ends[0].Code == 0) != (c.ends[0].Report == "") {
			t.Errorf("ended as %+v, with %d hosts still running", c.ends, len(c.running))
		}
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
		codes[c.ends[0].Code]++
	}
	if codes[0] == 0 || codes[1] == 0 || codes[3] == 0 || codes[143] == 0 {
		t.Errorf("some kind of end was never reached: %v", codes)
	}
}

func (c *cluster) step(e Event) { c.perform(c.Step(e, c.clock)) }

func (c *cluster) post(host string, e Event) {
	if len(c.queues[host]) == 0 {
		c.order = append(c.order, host)
	}
	c.queues[host] = append(c.queues[host], e)
}

func (c *cluster) tell(start *control.Start, instance int, body any) {
	host := start.Plan.Instances[instance].Host
	c.post(host, Message{host, control.From{Attempt: start.Attempt, Instance: instance, Body: body}, new(instance)})
}

func (c *cluster) exit(start *control.Start, instance int, exit control.Exited) {
	if !c.exited[instance] {
		c.exited[instance] = true
		c.tell(start, instance, exit)
	}
}

func (c *cluster) next() {
	switch {
	case c.faults > 0 && c.IntN(4*len(c.Plan.Instances)) == 0:
		c.faults--
		c.strike(c.Plan.AllHosts()[c.IntN(len(c.Plan.AllHosts()))].Name)
	case len(c.order) == 0 || c.IntN(50*len(c.Plan.Hosts)) == 0:
		c.clock = c.clock.Add(c.Tick())
		for _, h := range c.Plan.AllHosts() {
			if c.agents[h.Name] {
				c.step(Message{Host: h.Name, Body: control.Heartbeat{Attempt: -1}})
			}
		}
		c.step(Tick{})
	default:
		i := c.IntN(len(c.order))
		host := c.order[i]
		e := c.queues[host][0]
		if c.queues[host] = c.queues[host][1:]; len(c.queues[host]) == 0 {
			c.order = slices.Delete(c.order, i, i+1)
		}
		c.deliver(host, e)
	}
}

func (c *cluster) deliver(host string, e Event) {
	if host != "" && !c.agents[host] {
		return
	}
	switch e := e.(type) {
	case AgentsStarted:
		for _, a := range e.Agents {
			c.agents[a.Host.Name] = a.Err == nil
		}
	case FilesClosed:
		c.open = false
	case Message:
		if stopped, ok := e.Body.(control.Stopped); ok && c.running[host] != nil && c.running[host].Attempt == stopped.Attempt {
			delete(c.running, host)
		}
	}
	c.step(e)
}

func (c *cluster) strike(host string) {
	switch start, kind := c.running[host], c.IntN(18); {
	case kind == 0:
		c.step(Interrupted{Signal: syscall.SIGTERM})
	case kind >= 16 && c.Rejoin:
		c.step(HostOffered{Host: hosts.Host{Name: fmt.Sprint("h", 1+c.IntN(len(c.Plan.Hosts)+c.MinNodes)), Slots: 3}})
	case kind >= 16:
		c.step(HostOffered{Host: hosts.Host{Name: fmt.Sprint("new", c.IntN(3))}, Call: c.request()})
	case kind >= 14 && !c.Rejoin:
		c.step(HostWithdrawn{host, c.request()})
	case kind == 13 && c.Rejoin && c.IntN(4) == 0:
		c.step(Superseded{})
	case !c.agents[host]:
	case kind >= 12:
		c.evict(host)
	case kind < 4:
		c.post(host, AgentGone{Host: host, Why: "killed", At: c.clock})
	case kind < 6:
		c.agents[host] = false // silently
		c.step(Suspected{host, c.IntN(2) == 0})
	case start != nil:
		victim := start.Plan.Hosts[start.Host].Instances[0]
		if kind == 6 {
			c.tell(start, victim, control.Failure{Kind: fault.HostBroken, Message: "bad memory"})
		}
		c.exit(start, victim, control.Exited{Code: 3, Stderr: control.Stderr{Echo: kind == 7}})
	}
}

func (c *cluster) evict(host string) {
	c.post(host, Message{Host: host, Body: control.Signal{Signal: syscall.SIGTERM}})
}

// request is a call of the user's, which must be answered once.
func (c *cluster) request() *int {
	c.requests++
	return new(-1)
}

func (c *cluster) perform(actions []Action) {
	for _, action := range actions {
		switch a := action.(type) {
		case StartAgents:
			var e AgentsStarted
			for i, h := range a.Hosts {
				if c.agents[h.Name] {
					c.t.Errorf("%s gets a second agent", h.Name)
				}
				if e.Agents = append(e.Agents, agentOn(h)); i >= a.Required && c.IntN(3) == 0 {
					e.Agents[i].Err = errors.New("no route")
				}
			}
			c.post("", e)
		case Retire:
			delete(c.agents, a.Host)
			delete(c.running, a.Host)
			delete(c.queues, a.Host)
			c.order = slices.DeleteFunc(c.order, func(host string) bool { return host == a.Host })
		case Ask:
			c.mustKnow(a.Host)
			c.post(a.Host, Answer{Ask: a, Reply: a.Body})
		case OpenFiles:
			if c.open || len(c.running) > 0 {
				c.t.Errorf("attempt %d starts beside the last, which still has %d hosts", a.Attempt, len(c.running))
			}
			c.open, c.exited = true, map[int]bool{}
		case CopyShards:
			for _, shard := range a.Copies {
				c.mustKnow(shard.From)
				c.mustKnow(shard.To)
			}
			c.post("", ShardsCopied{[]error{nil, errors.New("no route")}[c.IntN(2)]})
		case CloseFiles:
			c.post("", FilesClosed{})
		case Send:
			c.mustKnow(a.Host)
			c.receive(a.Host, a.Body)
		case Reply:
			c.resume(a)
		case End:
			c.ends = append(c.ends, a)
		}
	}
}

func (c *cluster) mustKnow(host string) {
	if _, known := c.agents[host]; !known {
		c.t.Errorf("%s is spoken to, but has no agent", host)
	}
}

func (c *cluster) receive(host string, body any) {
	switch body := body.(type) {
	case control.Start:
		own := body.Plan.Hosts[body.Host]
		if c.running[host] = &body; own.Slots > 0 && len(own.Instances) > own.Slots {
			c.t.Errorf("%s has %d instances in %d slots", host, len(own.Instances), own.Slots)
		}
		for _, i := range own.Instances {
			c.post(host, InstanceSeen{MemberInfo: control.MemberInfo{Attempt: body.Attempt, Instance: i}})
			c.tell(&body, i, control.Barrier{})
		}
	case control.Stop:
		start := c.running[host]
		for _, i := range start.Plan.Hosts[start.Host].Instances {
			c.exit(start, i, control.Exited{Code: 143, Asked: true})
		}
		c.post(host, Message{Host: host, Body: control.Stopped{Attempt: start.Attempt}})
	}
}

// resume takes an instance from the roster to a snapshot, and from there to its end.
func (c *cluster) resume(r Reply) {
	call := r.Call.(*int)
	if c.replied[call] {
		c.t.Errorf("a call of instance %d is answered twice", *call)
	}
	c.replied[call] = true
	if *call < 0 {
		c.requests--
		return
	}
	var start *control.Start
	if *call < len(c.Plan.Instances) {
		start = c.running[c.Plan.Instances[*call].Host]
	}
	switch _, joined := r.Body.(control.Roster); {
	case start == nil || r.Err != nil || c.exited[*call]:
	case joined:
		c.tell(start, *call, control.Save{Step: 1, CopiedTo: start.BackupHost})
	case c.Rejoin && c.faults > 0 && c.IntN(2) == 0: // both holders of its shard
		c.faults--
		c.evict(start.Plan.Hosts[start.Host].Name)
		c.evict(start.Plan.Hosts[(start.Host+1)%len(start.Plan.Hosts)].Name)
	default:
		c.exit(start, *call, control.Exited{})
	}
}
