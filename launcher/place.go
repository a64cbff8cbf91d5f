package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/textfile"
	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
	"github.com/polaunch/polaunch/launcher/internal/plan"
	"github.com/polaunch/polaunch/launcher/internal/rendezvous"
)

// maxHostFile bounds a hostfile or rank table: enough for 65,536 hosts or ranks.
const maxHostFile = 16 << 20

// Listed reports whether the user has named the hosts.
func (j *Job) Listed() bool { return j.Hosts+j.HostFile+j.RankTable != "" }

// Meets reports whether the user starts the job on each of its nodes.
func (j *Job) Meets() bool { return j.Nodes > 1 && !j.Listed() }

// Plan says where a job's instances and replicas go.
type Plan = plan.Plan

// Plan reads the host lists and places the job. It starts nothing.
func (j *Job) Plan() (Plan, error) {
	p, err := j.place()
	p.Oversubscribe = j.Builtin || j.Oversubscribe
	return p, fault.Mark(fault.Input, err)
}

func (j *Job) request() plan.Request {
	instances := j.Instances
	if j.Programs != nil {
		instances = 0
		for _, p := range j.Programs {
			instances += p.Instances
		}
	}
	return plan.Request{
		Instances:        plan.Count{Value: instances, Source: "--num-instances"},
		InstancesPerHost: plan.Count{Value: j.InstancesPerHost, Source: "--nproc-per-node"},
		Replicas:         plan.Count{Value: j.Replicas, Source: "--num-replicas"},
		IPUsPerReplica:   j.IPUsPerReplica,
		LinkDomains:      j.LinkDomains,
		SlotsPerHost:     j.SlotsPerHost, RoundRobin: j.RoundRobin, Oversubscribe: j.Oversubscribe,
	}
}

func (j *Job) place() (p Plan, err error) {
	request := j.request()
	if j.SpareHosts != "" {
		if request.Spares, err = hosts.Parse(j.SpareHosts); err != nil {
			return p, fmt.Errorf("--spare-hosts: %w", err)
		}
		markSelf(request.Spares)
	}
	switch {
	case j.MinNodes > 0 && !j.Meets():
		err = errors.New("--nnodes MIN:MAX is for nodes that you start; with a host list, use polaunch hosts to change the hosts")
	case j.MinNodes > 0 && !j.Builtin && j.Instances == 0 && j.Replicas > 0:
		err = errors.New("with --nnodes MIN:MAX the number of instances changes, so --num-replicas needs -n")
	case j.Listed():
		p, err = j.placeListed(request)
	case j.Meets() && j.Sync != "":
		err = errors.New("with --nnodes, each node runs its own files; --sync needs a host list")
	case j.Meets() && j.Programs != nil:
		err = errors.New("with --nnodes, each node runs one command of its own; give several programs a host list instead")
	case j.Meets():
		p, err = j.placeNodes(request)
	case j.Nodes == 0 && os.Getenv("SLURM_JOB_NODELIST") != "":
		p, err = placeInAllocation(request)
	default:
		request.Hosts, request.HostSource = []hosts.Host{{Name: "localhost"}}, "this machine"
		p, err = plan.Place(request)
	}
	if err != nil {
		return p, err
	}
	if j.StdinInstance >= len(p.Instances) {
		return p, fmt.Errorf("--stdin names instance %d, but the last is %d", j.StdinInstance, len(p.Instances)-1)
	}
	for index := range j.InstanceEnv {
		if index < 0 || index >= len(p.Instances) {
			return p, fmt.Errorf("--instance-mpi-local-args names instance %d, but the last is %d", index, len(p.Instances)-1)
		}
	}
	return p, nil
}

func (j *Job) placeListed(request plan.Request) (p Plan, err error) {
	if j.Hosts != "" && j.HostFile+j.RankTable != "" || j.HostFile != "" && j.RankTable != "" {
		return p, errors.New("give only one of --host, --hostfile and --rank-table")
	}
	request.HostSource = cmp.Or(j.HostFile, j.RankTable, "--host")
	if j.Hosts == "" && j.hostText == nil {
		if j.hostText, err = textfile.Read(request.HostSource, maxHostFile); err != nil {
			return p, err
		}
	}
	if j.RankTable != "" {
		request.Hosts, request.Ranks, err = hosts.ParseRankTable(string(j.hostText))
	} else {
		request.Hosts, err = hosts.Parse(cmp.Or(j.Hosts, string(j.hostText)))
	}
	if err != nil {
		if _, absent := os.Stat(j.Hosts); absent == nil {
			err = fmt.Errorf("%w; a file of hosts goes in --hostfile", err)
		}
		return p, fmt.Errorf("%s: %w", request.HostSource, err)
	}
	if j.Nodes != 0 && j.Nodes != len(request.Hosts) {
		return p, fmt.Errorf("the host count is %d (--nnodes or --standalone) but also %d (%s); leave one out",
			j.Nodes, len(request.Hosts), request.HostSource)
	}
	markSelf(request.Hosts)
	if p, err = plan.Place(request); err == nil && j.RankTable != "" {
		p.RankTable, err = filepath.Abs(j.RankTable)
	}
	return p, err
}

// markSelf finds this machine in a list, by its own name or one of its addresses.
func markSelf(list []hosts.Host) {
	own, _ := address.Observe()
	short, _, _ := strings.Cut(own.Hostname, ".")
	for i, h := range list {
		addr, err := netip.ParseAddr(h.Name)
		named := strings.EqualFold(h.Name, own.Hostname) || strings.EqualFold(h.Name, short)
		list[i].Self = (h.User == "" || h.User == os.Getenv("USER")) && (named || err == nil && address.InterfaceOf(own, addr) != "")
	}
}

func placeInAllocation(request plan.Request) (p Plan, err error) {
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
	// A container often has Slurm's variables without its programs.
	if _, absent := exec.LookPath("srun"); absent != nil && len(p.Hosts) == 1 && len(p.Spares) == 0 {
		p.Hosts[0].Self = true
	} else {
		p.Slurm = true
	}
	return p, err
}

// checkNodes finds the mistakes that do not depend on the other nodes' sizes,
// so that nobody waits for those to learn of them.
func (j *Job) checkNodes() error {
	known := *j
	known.InstancesPerHost = 0
	if j.Instances == 0 && (j.MinNodes == 0 || j.Builtin) {
		known.Replicas, known.LinkDomains, known.InstanceEnv, known.StdinInstance = 0, 0, nil, 0
	}
	_, err := known.Plan()
	return err
}

// placeNodes takes every node to be like this one, until they have met.
func (j *Job) placeNodes(request plan.Request) (p Plan, err error) {
	switch {
	case j.Nodes > hosts.MaxHosts:
		return p, fmt.Errorf("--nnodes %d is above the limit of %d", j.Nodes, hosts.MaxHosts)
	case request.Spares != nil:
		return p, errors.New("--spare-hosts needs a host list: with --nnodes, polaunch cannot start a spare")
	}
	request.Hosts, request.HostSource, request.InstancesPerHost = j.Rendezvous.nodes, "--nnodes", plan.Count{}
	for rank := len(request.Hosts); rank < cmp.Or(j.MinNodes, j.Nodes); rank++ {
		request.Hosts = append(request.Hosts, rendezvous.Host(rank, j.InstancesPerHost))
	}
	if total, counted := request.Slots(); counted {
		if j.Instances != 0 && j.Instances != total {
			return p, fmt.Errorf("the instance count is %d (--num-instances) but also %d (the nodes' --nproc-per-node); leave one out", j.Instances, total)
		}
		request.Instances = plan.Count{Value: total, Source: "the nodes' --nproc-per-node"}
	}
	if p, err = plan.Place(request); err == nil && len(p.Hosts) < len(request.Hosts) {
		err = fmt.Errorf("each of %d nodes (--nnodes) needs an instance, but the job has %d", len(request.Hosts), len(p.Instances))
	}
	for i, h := range p.Hosts {
		if j.Instances == 0 { // torchrun's default of one for each node is a limit too
			p.Hosts[i].Slots = len(h.Instances)
		}
	}
	p.Rendezvous = true
	return p, err
}
