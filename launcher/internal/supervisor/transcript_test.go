package supervisor

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
)

var update = flag.Bool("update", false, "write the actions into the transcripts")

// In a transcript, a line that starts with > is an event, and those that follow it are the
// actions that it must give. [player.play] has the events' words.
func TestTranscripts(t *testing.T) {
	for _, path := range must.Get(filepath.Glob("testdata/*.txt")) {
		want, got := string(must.Get(os.ReadFile(path))), ""
		var p player
		for line := range strings.Lines(want) {
			if event, ok := strings.CutPrefix(line, "> "); ok {
				p.out = ""
				p.play(strings.Fields(event))
				got += line + p.out
			} else if line[0] == '#' || line == "\n" {
				got += line
			}
		}
		if *update {
			_ = os.WriteFile(path, []byte(got), 0o644)
		} else if got != want {
			t.Errorf("%s gives other actions; go test -update writes them:\n%s", path, got)
		}
	}
}

func testConfig(list, spares string, instances, restarts int) Config {
	request := plan.Request{Hosts: must.Get(hosts.Parse(list)), Instances: plan.Count{Value: instances}}
	request.Spares, _ = hosts.Parse(spares)
	return Config{
		Plan:     must.Get(plan.Place(request)),
		Settings: control.Settings{MaxRestarts: restarts, Grace: 10 * time.Second, HangTimeout: 15 * time.Second, CollectiveTimeout: time.Minute},
	}
}

func agentOn(h hosts.Host) Agent { return Agent{Host: h, Addr: h.Name, NATS: h.Name} }

type player struct {
	*Machine
	time  time.Time
	start StartAgents
	asks  []Ask
	out   string
}

func (p *player) play(words []string) {
	word := func(i int) string { return append(words, "", "", "", "")[i] }
	number := func(i int) int { n, _ := strconv.Atoi(word(i)); return n }
	from := func(body any) {
		p.step(Message{p.attempt.instances[number(1)].Host, control.From{Attempt: p.attempt.number, Instance: number(1), Body: body}, number(1)})
	}
	switch words[0] {
	case "job": // HOSTS INSTANCES RESTARTS [SPARES]
		var actions []Action
		p.Machine, actions = New(testConfig(word(1), word(4), number(2), number(3)))
		p.record(actions)
	case "nodes": // MIN, or 0 for a fixed size
		p.Rejoin, p.JoinTimeout, p.MinNodes, p.Resizable = true, time.Minute, number(1), number(1) > 0
	case "master": // ADDRESS
		p.MasterAddr = word(1)
	case "arrives", "add": // HOST SLOTS
		p.step(HostOffered{Host: hosts.Host{Name: word(1), Slots: number(2)}, Call: map[string]any{"add": -1}[word(0)]})
	case "remove": // HOST
		p.step(HostWithdrawn{word(1), -1})
	case "agents": // [HOST that fails]
		var e AgentsStarted
		for _, h := range p.start.Hosts {
			if e.Agents = append(e.Agents, agentOn(h)); h.Name == word(1) {
				e.Agents[len(e.Agents)-1].Err = errors.New("no route")
				if p.start.Required > 0 {
					e.Err = errors.New("no route")
				}
			}
		}
		p.step(e)
	case "answers":
		asks := p.asks
		p.asks = nil
		for _, ask := range asks {
			if _, probe := ask.Body.(control.To); probe {
				p.step(Answer{Ask: ask, Reply: control.Activity{Stacks: "in load()"}})
			} else {
				p.step(Answer{Ask: ask, Reply: ask.Body})
			}
		}
	case "join": // INSTANCE
		p.step(InstanceSeen{MemberInfo: control.MemberInfo{Attempt: p.attempt.number, Instance: number(1)}})
		from(control.Barrier{})
	case "save": // INSTANCE STEP
		from(control.Save{Step: int64(number(2)), CopiedTo: p.attempt.instances[number(1)].host.backup.asBackup()})
	case "exit": // INSTANCE CODE [asked|echo|SECONDS ago]
		from(control.Exited{Code: number(2), Asked: word(3) == "asked", Age: time.Duration(number(3)) * time.Second, Stderr: control.Stderr{Echo: word(3) == "echo"}})
	case "stopped": // HOST...
		for _, h := range words[1:] {
			p.step(Message{Host: h, Body: control.Stopped{Attempt: p.attempt.number}})
		}
	case "copied": // [failed]
		p.step(ShardsCopied{map[string]error{"failed": errors.New("no route")}[word(1)]})
	case "local": // HOST, which is the launcher's own
		p.hosts[word(1)].Local = true
	case "closed":
		p.step(FilesClosed{})
	case "gone": // HOST
		p.step(AgentGone{word(1), "its agent was killed", p.time})
	case "suspected": // HOST
		p.step(Suspected{word(1), true})
	case "signal": // NUMBER [HOST]
		if sig := syscall.Signal(number(1)); word(2) == "" {
			p.step(Interrupted{Signal: sig})
		} else {
			p.step(Message{Host: word(2), Body: control.Signal{Signal: sig}})
		}
	case "wait": // SECONDS [HOST that is silent, or "drained" if only output is left]
		for range time.Duration(number(1)) * time.Second / p.Tick() {
			for _, h := range p.liveHosts() {
				if h.Host.Name != word(2) {
					p.step(Message{Host: h.Host.Name, Body: control.Heartbeat{Attempt: p.attempt.number, Gone: word(2) == "drained"}})
				}
			}
			p.time = p.time.Add(p.Tick())
			p.step(Tick{})
		}
	default:
		panic(words)
	}
}

func (p *player) step(e Event) {
	before := p.Phase()
	if p.record(p.Step(e, p.time)); p.Phase() != before {
		p.out += fmt.Sprintf("  (%v)\n", p.Phase())
	}
}

func (p *player) record(actions []Action) {
	for _, action := range actions {
		text := fmt.Sprintf("%T %+v", action, action)
		switch a := action.(type) {
		case Publish, Started:
			continue
		case Log:
			if text = "say " + a.Text; a.Level > Info {
				continue
			}
		case StartAgents:
			p.start, text = a, "start agents on"
			for _, h := range a.Hosts {
				text += " " + h.Name
			}
		case Ask:
			p.asks, text = append(p.asks, a), fmt.Sprintf("ask %s %T", a.Host, a.Body)
		case Send:
			text = fmt.Sprintf("send %s %T %+v", a.Host, a.Body, a.Body)
			if s, ok := a.Body.(control.Start); ok {
				text = fmt.Sprintf("send %s Start attempt %d, instances %v, shards from %v", a.Host, s.Attempt, s.Plan.Hosts[s.Host].Instances, s.Sources)
				if p.MasterAddr != "" {
					text += ", store at " + s.MasterAddr
				}
			}
		case CopyShards:
			text = "copy"
			for _, c := range a.Copies {
				text += fmt.Sprintf(" (shard %d from %s to %s)", c.Instance, c.From, c.To)
			}
		case Reply:
			text = fmt.Sprintf("reply to instance %d %T %v", a.Call, a.Body, a.Err)
			text = strings.Replace(text, "instance -1", "the user", 1)
		case End:
			text = fmt.Sprintf("end with code %d %s %v", a.Code, a.Report, a.Err)
		}
		p.out += "  " + strings.TrimSpace(tidy.Replace(text)) + "\n"
	}
}

var tidy = strings.NewReplacer("supervisor.", "", "control.", "", " <nil>", "", "\n", "\n  ")
