package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// askTimeout bounds one question, and leaves room for its dials.
const askTimeout = dialTimeout + 10*time.Second

// Host is one host of the job, and the way to its agent.
type Host struct {
	Name string
	// Err says why no agent runs there. The fields below then do not count.
	Err error
	// Ports are the host:port addresses at which the agent listens for other hosts.
	Ports []string
	// Ask carries a question to the agent, and brings back the reply.
	Ask func(context.Context, Question) (Answer, error)
}

// finding is what was learnt of one host.
type finding struct {
	name string
	err  error
	facts
	// offset is how far its clock is ahead of the launcher's, give or take half of roundTrip.
	offset, roundTrip time.Duration
	// blocked has a failed connection for each host that this one cannot reach.
	blocked map[string]dial
}

// Run examines the hosts and writes a report to w. It returns an error if it
// found a problem that would stop a job; warnings are only reported.
func Run(ctx context.Context, w io.Writer, hosts []Host) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	findings := make([]finding, len(hosts))
	var all sync.WaitGroup
	for i, h := range hosts {
		all.Go(func() {
			findings[i] = finding{name: h.Name, err: h.Err}
			if h.Err == nil {
				findings[i].err = findings[i].examine(ctx, h, hosts, dir)
			}
		})
	}
	all.Wait()

	remarks := diagnose(findings, dir)
	if _, err := io.WriteString(w, report(findings, remarks)); err != nil {
		return err
	}
	for _, r := range remarks {
		if r.stops {
			return fmt.Errorf("these hosts cannot run a job yet; the first problem is on %s", r.host)
		}
	}
	return nil
}

func (f *finding) examine(ctx context.Context, h Host, all []Host, dir string) error {
	// The quickest of a few exchanges bounds the clock's offset best.
	for try := range 5 {
		sent := time.Now()
		a, err := h.ask(ctx, Question{})
		if err != nil {
			return err
		}
		if took := time.Since(sent); try == 0 || took < f.roundTrip {
			f.offset, f.roundTrip = a.Clock.Sub(sent.Add(took/2)), took
		}
	}
	var err error
	f.facts, f.blocked, err = h.probe(ctx, all, dir)
	return err
}

// probe has the host connect to each of the others that is up, and gather its facts if dir is set.
func (h Host) probe(ctx context.Context, others []Host, dir string) (_ facts, blocked map[string]dial, err error) {
	q, owner := Question{Dir: dir}, map[string]string{}
	for _, other := range others {
		if other.Name == h.Name || other.Err != nil {
			continue
		}
		for _, address := range other.Ports {
			q.Dial, owner[address] = append(q.Dial, address), other.Name
		}
	}
	a, err := h.ask(ctx, q)
	blocked = map[string]dial{}
	for _, d := range a.Dials {
		if d.Failure != "" {
			blocked[owner[d.Address]] = d
		}
	}
	return a.Facts, blocked, err
}

// Reach returns an error that names the first of the others to which the host cannot connect.
func (h Host) Reach(ctx context.Context, others []Host) error {
	_, blocked, err := h.probe(ctx, others, "")
	for _, other := range others {
		if d, isBlocked := blocked[other.Name]; isBlocked {
			return errors.New(d.describe(other.Name))
		}
	}
	return err
}

func (h Host) ask(ctx context.Context, q Question) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	a, err := h.Ask(ctx, q)
	if err != nil {
		return a, fmt.Errorf("its agent started, but does not answer: %w", err)
	}
	return a, nil
}
