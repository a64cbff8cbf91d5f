package options

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
)

func torchrunFlags() []*Flag {
	return []*Flag{{
		Name: "nproc-per-node", Aliases: []string{"nproc"}, Value: "N|auto|cpu|gpu",
		Usage: "instances on each host",
		set:   into(processesPerNode, func(l *Launch) *int { return &l.job.InstancesPerHost }),
	}, {
		Name: "nnodes", Aliases: []string{"nnode"}, Value: "N|MIN:MAX",
		Usage: "hosts; with no host list, start polaunch on each, with one $" + tokenVariable,
		set:   (*Launch).setNodes,
	}, {
		Name: "node-rank", Value: "N",
		Usage: "this node's number (default: in the order of arrival)",
		set:   into(optional(index), func(l *Launch) **int { return &l.job.Rendezvous.Rank }),
	}, {
		Name: "rdzv-endpoint", Value: "HOST[:PORT]",
		Usage: "where node 0 waits for the others",
		set:   func(l *Launch, value string) error { l.job.Rendezvous.Endpoint = value; return nil },
	}, {
		Name: "rdzv-backend", Value: "NAME", Choices: []string{"static", "c10d", "etcd", "etcd-v2"},
		Usage: "how nodes meet, of which etcd is refused",
		set:   into(text, func(l *Launch) *string { return &l.backend }),
	}, {
		Name: "rdzv-conf", Value: "KEY=VALUE,...",
		Usage: "join_timeout and last_call_timeout in seconds, and is_host",
		set:   (*Launch).readRendezvousConf,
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

		{Name: "monitor-interval", Value: "N"},
		{Name: "start-method", Value: "NAME"},
		{Name: "signals-to-handle", Value: "LIST"},
		{Name: "event-log-handler", Value: "NAME"},
		{Name: "logs-specs", Value: "NAME"},
		{Name: "duplicate-stdout-filters", Value: "LIST"},
		{Name: "duplicate-stderr-filters", Value: "LIST"},
	}
}

// fromVariables returns the flags that torchrun would take from PET_ variables, as Kubeflow sets them.
// A command line that names its hosts itself has no use for those that place this node.
func fromVariables(given []Setting) (settings []Setting) {
	placed := slices.ContainsFunc(given, func(s Setting) bool {
		return slices.Contains([]string{"standalone", "host", "hostfile", "rank-table"}, s.Flag.Name)
	})
	for _, f := range append(torchrunFlags(), All().Find("max-restarts"), All().Find("log-dir")) {
		name := "PET_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && (!placed || f.Name != "nnodes" && f.Name != "node-rank") {
			settings = append(settings, Setting{f, value, name})
		}
	}
	return settings
}

func (l *Launch) setNodes(value string) (err error) {
	least, most, isRange := strings.Cut(value, ":")
	l.job.MinNodes = 0
	if !isRange || least == most {
		l.job.Nodes, err = count(least)
	} else if l.job.MinNodes, err = count(least); err == nil {
		l.job.Nodes, err = between(most, l.job.MinNodes, math.MaxInt32)
	}
	return err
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
