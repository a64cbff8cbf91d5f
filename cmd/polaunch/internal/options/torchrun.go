package options

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
)

// tokenVariable holds the secret of a job whose nodes the user starts one by one.
const tokenVariable = "POLAUNCH_TOKEN"

const shortToken = 16

// torchrun's default ports, which firewall rules and manifests already name.
const (
	rendezvousPort = 29400
	masterPort     = 29500
)

func torchrunFlags() []*Flag {
	return []*Flag{{
		Name: "nproc-per-node", Aliases: []string{"nproc"}, Value: "N|auto|cpu|gpu",
		Usage: "instances on each host",
		set:   into(processesPerNode, func(l *Launch) *int { return &l.job.InstancesPerHost }),
	}, {
		Name: "nnodes", Aliases: []string{"nnode"}, Value: "N",
		Usage: "hosts; with no host list, start polaunch on each, with one $" + tokenVariable,
		set:   into(nodeCount, func(l *Launch) *int { return &l.job.Nodes }),
	}, {
		Name: "node-rank", Value: "N",
		Usage: "this node's number (default: in the order of arrival)",
		set:   into(optional(index), func(l *Launch) **int { return &l.job.Rendezvous.Rank }),
	}, {
		Name: "rdzv-endpoint", Value: "HOST[:PORT]",
		Usage: "where node 0 waits for the others",
		set:   func(l *Launch, value string) error { l.job.Rendezvous.Endpoint = value; return nil },
	}, {
		Name: "rdzv-id", Value: "NAME",
		Usage: "the job's name, the same on every node",
		set: func(l *Launch, value string) error {
			l.job.Rendezvous.ID = value
			return exported("TORCHELASTIC_RUN_ID")(l, value)
		},
	}, {
		Name: "master-addr", Value: "HOST",
		Usage: "MASTER_ADDR; with --nnodes, where node 0 is",
		set:   into(text, func(l *Launch) *string { return &l.job.MasterAddr }),
	}, {
		Name: "master-port", Value: "PORT",
		Usage: "MASTER_PORT (default: a free one); with --nnodes, node 0's port",
		set:   into(port, func(l *Launch) *int { return &l.job.MasterPort }),
	}, {
		Name: "local-addr", Value: "HOST",
		Usage: "the address at which other nodes reach this one",
		set:   into(text, func(l *Launch) *string { return &l.job.Rendezvous.LocalAddr }),
	}, {
		Name:  "standalone",
		Usage: "this machine alone, even under Slurm",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.standalone }),
	}, {
		Name: "module", Aliases: []string{"m"},
		Usage: "run PROGRAM as a Python module",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.module }),
	}, {
		Name:  "no-python",
		Usage: "run PROGRAM itself, even if it ends in .py",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.noPython }),
	}, {
		Name:  "run-path",
		Usage: "run PROGRAM under Python, whatever its name",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.runPath }),
	}, {
		Name: "numa-binding", Value: "NAME", Choices: []string{"node", "socket", "exclusive", "core-complex"},
		Usage: "--numa-aware, with any of",
		set:   func(l *Launch, _ string) error { l.job.NUMA = true; return nil },
	}, {
		Name: "local-ranks-filter", Value: "LIST", repeats: true,
		Usage: "show the output of these local ranks alone",
		set:   func(l *Launch, value string) error { return appendIndexes(&l.onlyLocal, value) },
	}, {
		Name: "redirects", Aliases: []string{"r"}, Value: "STREAMS",
		Usage: "send to the log alone: 1 stdout, 2 stderr, 3 both, or RANK:STREAMS,...",
		set:   into(parseStreams, func(l *Launch) *streams { return &l.redirects }),
	}, {
		Name: "tee", Aliases: []string{"t"}, Value: "STREAMS",
		Usage: "send to the log and, tagged, to the screen",
		set:   into(parseStreams, func(l *Launch) *streams { return &l.tee }),
	},
		{Name: "role", Value: "NAME", Usage: "sets ROLE_NAME", set: exported("ROLE_NAME")},

		{Name: "rdzv-backend", Value: "NAME"},
		{Name: "rdzv-conf", Value: "LIST"},
		{Name: "monitor-interval", Value: "N"},
		{Name: "start-method", Value: "NAME"},
		{Name: "signals-to-handle", Value: "LIST"},
		{Name: "event-log-handler", Value: "NAME"},
		{Name: "logs-specs", Value: "NAME"},
		{Name: "duplicate-stdout-filters", Value: "LIST"},
		{Name: "duplicate-stderr-filters", Value: "LIST"},
	}
}

func nodeCount(value string) (int, error) {
	least, most, isRange := strings.Cut(value, ":")
	if isRange && least != most {
		return 0, fmt.Errorf("an elastic range such as %s is not supported; give one number, and --max-restarts to survive failures", value)
	}
	return count(least)
}

// processesPerNode counts on this machine, as torchrun does.
func processesPerNode(value string) (int, error) {
	switch value {
	case "cpu":
		return runtime.NumCPU(), nil
	case "auto":
		return cmp.Or(countGPUs(), runtime.NumCPU()), nil
	case "gpu":
		if n := countGPUs(); n > 0 {
			return n, nil
		}
		return 0, errors.New("no GPU shows in CUDA_VISIBLE_DEVICES or nvidia-smi; give a number")
	}
	return count(value)
}

func countGPUs() int {
	if visible, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES"); isSet {
		// CUDA reads the list up to its first invalid entry, which by custom is -1.
		visible, _, _ = strings.Cut(","+visible, ",-")
		return len(strings.FieldsFunc(visible, func(r rune) bool { return r == ',' }))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	list, _ := exec.CommandContext(ctx, "nvidia-smi", "-L").Output() // without the tool there is no GPU
	return strings.Count("\n"+string(list), "\nGPU ")
}

// settleNodes reads torchrun's flags for the nodes together, since each changes the others' meaning.
func (l *Launch) settleNodes() error {
	job, meet := &l.job, &l.job.Rendezvous
	if l.standalone {
		if job.Nodes > 1 {
			return fmt.Errorf("--standalone means one node, but --nnodes is %d", job.Nodes)
		}
		job.Nodes = 1
	}
	if meet.Rank != nil && *meet.Rank >= max(job.Nodes, 1) {
		return fmt.Errorf("--node-rank is %d, but --nnodes is %d and nodes count from 0", *meet.Rank, max(job.Nodes, 1))
	}
	if !job.Meets() {
		return l.settleWithoutMeeting()
	}
	var err error
	switch {
	case meet.Endpoint != "":
		meet.Endpoint, err = withPort(meet.Endpoint)
	case job.MasterAddr != "":
		meet.Endpoint = net.JoinHostPort(strings.Trim(job.MasterAddr, "[]"), strconv.Itoa(cmp.Or(job.MasterPort, masterPort)))
	default:
		err = fmt.Errorf("--nnodes %d needs the address of node 0 in --rdzv-endpoint or --master-addr, or the hosts in -H", job.Nodes)
	}
	if err != nil {
		return err
	}
	if strings.HasSuffix(meet.Endpoint, ":"+strconv.Itoa(job.MasterPort)) {
		job.MasterPort = 0 // the nodes meet on it, so PyTorch's store needs another
	}
	l.readToken()
	return nil
}

// settleWithoutMeeting is for a job that this polaunch starts on all of its hosts.
func (l *Launch) settleWithoutMeeting() error {
	job, meet := &l.job, &l.job.Rendezvous
	if meet.Rank != nil && *meet.Rank > 0 {
		return errors.New("with a host list, each node's polaunch would start the whole job; leave out the list, or --node-rank")
	}
	if meet.Endpoint != "" {
		l.ignore("--rdzv-endpoint")
	}
	if !job.Listed() && job.MasterAddr == "" {
		job.MasterAddr = meet.LocalAddr
	} else if meet.LocalAddr != "" {
		l.ignore("--local-addr")
	}
	return nil
}

// noteUnreadVariables warns of the PET_ variables, from which torchrun takes flags that
// its command line lacks. Kubeflow sets them, and without them each pod would train alone.
func (l *Launch) noteUnreadVariables() {
	var flags []string
	for _, f := range torchrunFlags() {
		name := "PET_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if os.Getenv(name) != "" && f.HasEffect() && !l.given(f.Name) {
			flags = append(flags, Dashed(f.Name)+"=$"+name)
		}
	}
	if flags != nil {
		l.noticef("torchrun's PET_ variables are not read; to use them, add %s", strings.Join(flags, " "))
	}
}

func (l *Launch) readToken() {
	// A token that was kept in a file often ends in a line feed on some nodes only.
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if token != "" && len(token) < shortToken {
		l.noticef("%s is short enough to guess; make one with: openssl rand -hex 32", tokenVariable)
	}
	l.job.Rendezvous.Token = token
}

func withPort(endpoint string) (string, error) {
	host, number, err := net.SplitHostPort(endpoint)
	if err != nil {
		return net.JoinHostPort(strings.Trim(endpoint, "[]"), strconv.Itoa(rendezvousPort)), nil
	}
	if n, err := port(number); err != nil || n == 0 || host == "" {
		return "", fmt.Errorf("--rdzv-endpoint: %q needs a host, and a port from 1 to 65535 that every node knows", endpoint)
	}
	return endpoint, nil
}

// Command returns what each instance runs for a program and its arguments.
func (l *Launch) Command(program []string) ([]string, error) {
	python := []string{cmp.Or(os.Getenv("PYTHON_EXEC"), "python3"), "-u"}
	switch {
	case program[0] == "":
		return nil, fault.Inputf("the program's name is empty; is a shell variable unset?")
	case l.module && l.noPython:
		return nil, fault.Inputf("-m runs a Python module, so it cannot go with --no-python")
	case l.module:
		return slices.Concat(python, []string{"-m"}, program), nil
	case l.runPath || !l.noPython && strings.HasSuffix(program[0], ".py"):
		return slices.Concat(python, program), nil
	}
	return program, nil
}
