package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
)

// A command is a control request. Each Name uses a few of the fields.
type command struct {
	Name          string
	Group, Parent int64
	Ranks         []int
	Seconds       float64
	Text          string
	Kind          fault.Kind
	Step          int64
	Blobs         [][2]int64 // address and size
	Member        rankInfo
	Members       []rankInfo
	Addresses     []string
	Interface     string
}

// Control starts a request that is not a call on tensors.
func (b *Bridge) Control(id int64, request []byte) {
	b.start(id, func() ([]byte, error) {
		var c command
		if err := json.Unmarshal(request, &c); err != nil {
			return nil, err
		}
		result, err := b.control(&c)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
}

func (b *Bridge) control(c *command) (any, error) {
	switch c.Name {
	case "agent":
		// Go sees the environment with which the process began, and --preload forks it later.
		return nil, os.Setenv("POLAUNCH_AGENT", c.Text)
	case "join":
		return nil, b.join()
	case "all_gather":
		return allGatherText(context.Background(), b.instances, c.Text)
	case "save":
		return nil, b.save(c.Step)
	case "load":
		return b.load()
	case "blobs":
		return nil, b.provide(c.Blobs)
	case "report":
		return instance.Report(fault.Mark(c.Kind, errors.New(c.Text))), nil
	case "exit":
		b.exit()
		return nil, nil
	case "introduce":
		return b.introduce(c.Group, c.Member)
	case "listen":
		return b.rendezvous.get(c.Group).listen(c.Members, c.Interface, c.Text)
	case "connect":
		return b.connect(c.Group, c.Addresses, seconds(c.Seconds))
	case "subgroup":
		parent := b.groups.get(c.Parent)
		if parent == nil {
			return nil, errDestroyed
		}
		return b.addSubgroup(c.Group, parent.world, parent.Group, c.Ranks)
	}
	return nil, b.controlGroup(c)
}

func (b *Bridge) controlGroup(c *command) error {
	g := b.groups.get(c.Group)
	if g == nil {
		return nil // it has been destroyed, and has nothing left to time, abort or close
	}
	switch c.Name {
	case "timeout":
		g.SetOpTimeout(chooseTimeout(seconds(c.Seconds), g.world.OpTimeout()))
	case "abort":
		g.world.Abort(errors.New(c.Text))
	case "close":
		g.mu.Lock()
		defer g.mu.Unlock()
		_ = g.Close() // the operations that it waits for have their own errors
		if b.groups.take(c.Group); g.owner {
			return g.world.Close()
		}
	default:
		return fmt.Errorf("unknown request %q", c.Name)
	}
	return nil
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// chooseTimeout takes whichever of the script's timeout and --collective-timeout
// has been set, or the shorter if both have. The two have one default.
func chooseTimeout(script, job time.Duration) time.Duration {
	const unset = 30 * time.Minute
	switch {
	case script == unset:
		return job
	case job == unset:
		return script
	}
	return min(script, job)
}

// addSubgroup reports whether the new group's ranks share memory.
func (b *Bridge) addSubgroup(id int64, world *collective.World, parent *collective.Group, ranks []int) (bool, error) {
	g, err := parent.Subgroup(ranks)
	if err != nil {
		return false, err
	}
	b.groups.put(id, &group{Group: g, world: world})
	return g.OneHost(), nil
}

// join makes this process an instance of its job, once.
func (b *Bridge) join() error {
	b.joining.Lock()
	defer b.joining.Unlock()
	if b.instance.Load() != nil {
		return nil
	}
	in, err := instance.Join(context.Background())
	if err != nil {
		return err
	}
	// A Python process is one rank, so it speaks as its first replica.
	if b.instances, err = in.Group(0).Split(collective.Orthogonal, in.Count()); err != nil {
		return errors.Join(err, in.Close())
	}
	b.instance.Store(in)
	return nil
}

// allGatherText returns the text of each rank.
func allGatherText(ctx context.Context, g *collective.Group, own string) ([]string, error) {
	sizes := make([]int64, g.Size())
	sizes[g.Rank()] = int64(len(own))
	if err := collective.AllGather(ctx, g, sizes, nil); err != nil {
		return nil, err
	}
	width := int(slices.Max(sizes))
	all := make([]byte, width*g.Size())
	copy(all[width*g.Rank():], own)
	if err := collective.AllGather(ctx, g, all, nil); err != nil {
		return nil, err
	}
	texts := make([]string, g.Size())
	for rank, size := range sizes {
		texts[rank] = string(all[width*rank:][:size])
	}
	return texts, nil
}

// exit leaves every world. No operation touches Python's memory afterwards.
func (b *Bridge) exit() {
	b.groups.mu.Lock()
	defer b.groups.mu.Unlock()
	for _, g := range b.groups.entries {
		_ = g.world.Close()
	}
	if in := b.instance.Load(); in != nil {
		_ = in.Close()
	}
}
