package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

func request(list string, instances, replicas int) Request {
	parsed, err := hosts.Parse(list)
	if err != nil {
		panic(err)
	}
	return Request{
		Hosts: parsed, HostSource: "--host",
		Instances: Count{instances, "--num-instances"}, Replicas: Count{replicas, "--num-replicas"},
	}
}

func (r Request) with(change func(*Request)) Request {
	change(&r)
	return r
}

func perHost(n int) func(*Request) {
	return func(r *Request) { r.InstancesPerHost = Count{n, "--nproc-per-node"} }
}

func spares(names ...string) func(*Request) {
	return func(r *Request) {
		for _, name := range names {
			r.Spares = append(r.Spares, hosts.Host{Name: name})
		}
	}
}

func shares(p Plan) string {
	var parts []string
	for _, h := range p.Hosts {
		parts = append(parts, h.Name+"="+plural.Ranges(h.Instances))
	}
	return strings.Join(parts, " ")
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		request      Request
		want, reason string
	}{
		{request("a", 0, 0), "a=0", "1 instance (the default) on 1 host"},
		{request("a,b", 0, 0), "a=0 b=1", "one for each host"},
		{request("a,b", 4, 8), "a=0-1 b=2-3", "in equal shares"},
		{request("a,b,c", 4, 0), "a=0-1 b=2 c=3", "one more on each of the first"},
		{request("a:1,b:2,c:3", 0, 12), "a=0 b=1-2 c=3-5", "6 instances (the hosts' slots)"},
		{request("a:2,b,c:4", 3, 0), "a=0-1 b=2", "in order; 1 host left unused"},
		{request("a:1,b:9", 4, 0).with(perHost(2)), "a=0-1 b=2-3", "equal"},
		{request("a:1,b:1", 6, 0).with(func(r *Request) { r.Oversubscribe = true }), "a=0-2 b=3-5", "equal"},
		{request("a:2,b:1", 0, 0).with(func(r *Request) { r.Ranks = []hosts.Rank{{Host: 1}, {}, {Device: 1}} }), "b=0 a=1-2", "3 instances"},
	} {
		p, err := Place(c.request)
		if err != nil || shares(p) != c.want || !strings.Contains(p.Reason, c.reason) {
			t.Errorf("got %q because %q, %v; want %q because %q", shares(p), p.Reason, err, c.want, c.reason)
		}
	}
}

func TestConflictsGiveBothValuesAndTheirSources(t *testing.T) {
	for want, r := range map[string]Request{
		"8 replicas (--num-replicas) cannot be shared equally by 3 instances (--num-instances)":   request("a", 3, 8),
		"by 5 instances (the hosts' slots): replicas must be a multiple of instances; try 4 inst": request("a:2,b:3", 0, 8),
		"5 instances (--num-instances) do not fit in 4 slots (--host)":                            request("a:2,b:2", 5, 0),
		"3 instances (--num-instances) conflict with 4 instances (--nproc-per-node 2) on 2 hosts": request("a,b", 3, 0).with(perHost(2)),
		"each of 3 link domains (--num-ilds) needs an instance":                                   request("a", 2, 0).with(func(r *Request) { r.LinkDomains = 3 }),
		"A is both a host (--host) and a spare":                                                   request("a", 0, 0).with(spares("A")),
		"1 to 65536 instances":                                                                    request("a,b", 0, 0).with(perHost(1 << 62)),
		"1 to 1048576 replicas":                                                                   request("a", 1, 1<<30),
	} {
		if _, err := Place(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestWithout(t *testing.T) {
	for _, c := range []struct {
		request            Request
		lost, want, reason string
	}{
		{request("a,b,c", 6, 0).with(spares("s", "t")), "b", "a=0-1 s=2-3 c=4-5", "instances 2-3 move from b to the spare s"},
		{request("a,b,c", 6, 0).with(spares("s", "t")), "b,s", "a=0-1 t=2-3 c=4-5", "the spare t"},
		{request("a,b,c", 6, 0), "a", "b=0,2-3 c=1,4-5", "from a to b, c"},
		{request("a:1,b:1,c:4", 5, 0), "b", "a=0 c=1-4", "instance 1 moves from b to c"},
		{request("a:1,b:3", 0, 0).with(spares("s", "t")).with(func(r *Request) { r.Spares[0].Slots = 2 }), "b", "a=0 s=1-2 t=3", "instance 3 moves from b to the spare t"},
		{request("a,b,c", 3, 0).with(spares("s")), "a,c", "s=0,2 b=1", "from c to s"},
	} {
		p, _ := Place(c.request)
		next, err := p.Without(strings.Split(c.lost, ",")...)
		if err != nil || shares(next) != c.want || !strings.Contains(next.Reason, c.reason) {
			t.Errorf("without %s: %q because %q, %v; want %q", c.lost, shares(next), next.Reason, err, c.want)
		}
	}
}

func TestRankTableMovesOnlyToSpares(t *testing.T) {
	p, _ := Place(request("a:1,b:1", 0, 0).with(spares("s")).with(func(r *Request) {
		r.Ranks = []hosts.Rank{{Device: 3}, {Host: 1, Device: 7}}
	}))
	p.RankTable = "/table.json"
	p, err := p.Without("b")
	if err != nil || p.Instances[1].Host != "s" || p.Instances[1].Device != 7 {
		t.Fatalf("got %+v, %v", p.Instances, err)
	}
	if _, err := p.Without("s"); err == nil {
		t.Error("two instances were put on one host's devices")
	}
}

func TestAnySeriesOfLossesKeepsTheJobWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var list []string
		instances := 0
		for i, slots := range rapid.SliceOfN(rapid.IntRange(1, 5), 1, 7).Draw(t, "slots") {
			list, instances = append(list, fmt.Sprintf("h%d:%d", i, slots)), instances+slots
		}
		block := rapid.IntRange(1, 3).Draw(t, "block")
		names := []string{"s", "t"}[:rapid.IntRange(0, 2).Draw(t, "spares")]
		p, err := Place(request(strings.Join(list, ","), 0, instances*block).with(spares(names...)))
		p.Oversubscribe = rapid.Bool().Draw(t, "oversubscribe")
		for err == nil {
			checkWhole(t, p, instances, block)
			before, lost := p, rapid.SampledFrom(p.Hosts).Draw(t, "lost").Name
			if p, err = p.Without(lost); err != nil && (len(before.Spares) > 0 || before.Oversubscribe && len(before.Hosts) > 1) {
				t.Fatalf("gave up with hosts left: %v", err)
			}
			for i, in := range p.Instances {
				if was := before.Instances[i].Host; (in.Host != was) != (was == lost) {
					t.Fatalf("instance %d went from %s to %s on the loss of %s", i, was, in.Host, lost)
				}
			}
		}
	})
}

func checkWhole(t *rapid.T, p Plan, instances, block int) {
	var placed []int
	for _, h := range p.Hosts {
		if placed = append(placed, h.Instances...); len(h.Instances) > h.Slots && !p.Oversubscribe {
			t.Fatalf("%+v has more instances than slots", h)
		}
	}
	if len(placed) != instances || len(p.Instances) != instances || placed[0] != 0 {
		t.Fatalf("hosts run %v, of %d instances", placed, instances)
	}
	for i, in := range p.Instances {
		h := p.Hosts[in.HostIndex]
		if in.Index != i || in.FirstReplica != i*block || in.Replicas != block || h.Name != in.Host ||
			slices.Index(h.Instances, i) != in.LocalIndex {
			t.Fatalf("instance %d is %+v on %+v", i, in, h)
		}
	}
}
