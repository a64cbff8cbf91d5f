package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/launch/hosts"
	"github.com/polaunch/polaunch/internal/launch/plan"
	"github.com/polaunch/polaunch/internal/textfile"
)

// Layout says which hosts there are, and how many instances and replicas they
// share. The zero value is one instance on this machine, or inside a Slurm
// allocation one for each of its tasks.
type Layout struct {
	// Hosts is a host list such as "a:2,user@b:2", HostFile the path of a file that
	// holds one, and RankTable the path of an Ascend rank table. At most one is set.
	Hosts, HostFile, RankTable string
	// SpareHosts is a list of hosts that take over from lost ones.
	SpareHosts string
	// Nodes is the number of hosts. With no list of them, 1 means this machine, even
	// under Slurm, and more means that the user starts the job on each of them.
	Nodes int
	// Rendezvous is how those nodes find each other.
	Rendezvous Rendezvous

	// Instances and Replicas are totals for the job. By default there is an
	// instance for each slot of the hosts, and a replica for each instance.
	Instances, Replicas int
	// InstancesPerHost, if set, replaces the hosts' slots.
	InstancesPerHost int
	IPUsPerReplica   int
	// LinkDomains divides the instances in the topology.
	LinkDomains int

	// NUMA binds each instance to its share of its host's CPUs and memory.
	NUMA bool
	// Env holds NAME=VALUE settings for every instance, and InstanceEnv further
	// ones by an instance's index.
	Env         []string
	InstanceEnv map[int][]string

	fileText []byte // of HostFile or RankTable, which may be a pipe that can be read only once
}

// maxHostFile bounds a hostfile or rank table: enough for 65,536 hosts or ranks.
const maxHostFile = 16 << 20

// Listed reports whether the user has named the hosts.
func (l *Layout) Listed() bool { return l.Hosts+l.HostFile+l.RankTable != "" }

// Place reads the host lists and places the job. Its errors are of kind [fault.Input].
func (l *Layout) Place() (plan.Plan, error) {
	p, err := l.place()
	return p, fault.Mark(fault.Input, err)
}

func (l *Layout) request() plan.Request {
	return plan.Request{
		Instances:        plan.Count{Value: l.Instances, Source: "--num-instances"},
		InstancesPerHost: plan.Count{Value: l.InstancesPerHost, Source: "--nproc-per-node"},
		Replicas:         plan.Count{Value: l.Replicas, Source: "--num-replicas"},
		IPUsPerReplica:   l.IPUsPerReplica,
		LinkDomains:      l.LinkDomains,
	}
}

func (l *Layout) place() (p plan.Plan, err error) {
	request := l.request()
	if l.SpareHosts != "" {
		if request.Spares, err = hosts.Parse(l.SpareHosts); err != nil {
			return p, fmt.Errorf("--spare-hosts: %w", err)
		}
	}
	switch {
	case l.Listed():
		p, err = l.placeListed(request)
	case l.Meets():
		p, err = l.placeNodes(request)
	case l.Nodes == 0 && os.Getenv("SLURM_JOB_NODELIST") != "":
		p, err = placeInAllocation(request)
	default:
		request.Hosts, request.HostSource = []hosts.Host{{Name: "localhost"}}, "this machine"
		p, err = plan.Place(request)
	}
	if err != nil {
		return p, err
	}
	for index := range l.InstanceEnv {
		if index < 0 || index >= len(p.Instances) {
			return p, fmt.Errorf("--instance-mpi-local-args names instance %d, but the last is %d", index, len(p.Instances)-1)
		}
	}
	return p, nil
}

func (l *Layout) placeListed(request plan.Request) (p plan.Plan, err error) {
	if l.Hosts != "" && l.HostFile+l.RankTable != "" || l.HostFile != "" && l.RankTable != "" {
		return p, errors.New("give only one of --host, --hostfile and --rank-table")
	}
	request.HostSource = cmp.Or(l.HostFile, l.RankTable, "--host")
	if l.Hosts == "" && l.fileText == nil {
		if l.fileText, err = textfile.Read(request.HostSource, maxHostFile); err != nil {
			return p, err
		}
	}
	if l.RankTable != "" {
		request.Hosts, request.Ranks, err = hosts.ParseRankTable(string(l.fileText))
	} else {
		request.Hosts, err = hosts.Parse(cmp.Or(l.Hosts, string(l.fileText)))
	}
	if err != nil {
		if _, absent := os.Stat(l.Hosts); absent == nil {
			err = fmt.Errorf("%w; a file of hosts goes in --hostfile", err)
		}
		return p, fmt.Errorf("%s: %w", request.HostSource, err)
	}
	if l.Nodes != 0 && l.Nodes != len(request.Hosts) {
		return p, fmt.Errorf("the host count is %d (--nnodes or --standalone) but also %d (%s); leave one out",
			l.Nodes, len(request.Hosts), request.HostSource)
	}
	if p, err = plan.Place(request); err == nil && l.RankTable != "" {
		p.RankTable, err = filepath.Abs(l.RankTable)
	}
	return p, err
}

func placeInAllocation(request plan.Request) (p plan.Plan, err error) {
	// Under srun --pty, only the first task has the user's shell.
	if tasks, _ := strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS")); tasks > 1 && os.Getenv("SLURM_PTY_PORT") == "" {
		return p, fmt.Errorf("srun started %d copies of polaunch, and each would start the whole job; leave srun out, or add --nnodes", tasks)
	}
	if request.Hosts, err = hosts.FromSlurm(os.Getenv); err != nil {
		return p, err
	}
	// An allocation often has one task on a node, meant to hold all of that node's instances.
	request.HostSource, request.Oversubscribe = "the Slurm allocation", true
	p, err = plan.Place(request)
	p.Slurm = true
	return p, err
}
