package options

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

func poprunFlags() []*Flag {
	return []*Flag{{
		Name: "num-ilds", Value: "N",
		Usage: "link domains, shown in the topology",
		set:   into(count, func(l *Launch) *int { return &l.job.LinkDomains }),
	}, {
		Name: "process-placement", Value: "NAME", Choices: []string{"spreadnuma", "disabled"},
		Usage: "--numa-aware on or off",
		set:   func(l *Launch, value string) error { l.job.NUMA = value == "spreadnuma"; return nil },
	}, {
		Name: "offline-mode", TakesWord: true,
		Usage: "attach no device",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.job.Offline }),
	}, {
		Name: "vv", Usage: "the same as -v -v", set: louder(2),
	}, {
		Name: "mpi-global-args", Aliases: []string{"mpi-local-args"}, Value: "ARGS", repeats: true,
		Usage: "mpirun's -x, --tag-output, --mca, --bind-to, --map-by and --output-filename",
		set:   func(l *Launch, value string) error { return l.readMPIArgs(value, &l.job.Env) },
	}, {
		Name: "instance-mpi-local-args", Value: "I:ARGS", repeats: true,
		Usage: "the same, with -x for instance I alone",
		set:   (*Launch).readInstanceArgs,
	},
		{Name: "vipu-server-host", Value: "HOST", Usage: "sets IPUOF_VIPU_API_HOST", set: exported("IPUOF_VIPU_API_HOST")},
		{Name: "vipu-server-port", Value: "PORT", Usage: "sets IPUOF_VIPU_API_PORT", set: exported("IPUOF_VIPU_API_PORT")},
		{Name: "vipu-server-timeout", Value: "N", Usage: "sets IPUOF_VIPU_API_TIMEOUT", set: exported("IPUOF_VIPU_API_TIMEOUT")},
		{Name: "vipu-partition", Value: "NAME", Usage: "sets IPUOF_VIPU_API_PARTITION_ID", set: exported("IPUOF_VIPU_API_PARTITION_ID")},

		{Name: "vipu-cluster", Value: "NAME"},
		{Name: "vipu-allocation", Value: "NAME"},
		{Name: "vipu-partition-attempts", Value: "N"},
		{Name: "sync-type", Value: "NAME"},
		{Name: "update-partition", TakesWord: true},
		{Name: "reset-partition", TakesWord: true},
		{Name: "remove-partition", TakesWord: true},
		{Name: "allow-run-as-root", TakesWord: true},
		{Name: "synchronise-python-venv", TakesWord: true},
		{Name: "synchronise-poplar-sdk", TakesWord: true},
		{Name: "distribute-ssh-key", TakesWord: true},
	}
}

func (l *Launch) readInstanceArgs(value string) error {
	number, args, found := strings.Cut(value, ":")
	instance, err := index(number)
	if !found || err != nil {
		return errors.New("the value must begin with an instance and a colon, as in \"0:-x NAME=VALUE\"")
	}
	env := l.job.InstanceEnv[instance]
	err = l.readMPIArgs(args, &env)
	if l.job.InstanceEnv == nil {
		l.job.InstanceEnv = map[int][]string{}
	}
	l.job.InstanceEnv[instance] = env
	return err
}

// readMPIArgs honours those of mpirun's arguments that have a meaning here, with
// -x adding to env, and notes the others.
func (l *Launch) readMPIArgs(args string, env *[]string) error {
	words, err := shell.Fields(args, os.Getenv)
	if err != nil {
		return err
	}
	for len(words) > 0 {
		// An option's values are the words up to the next option.
		end := 1
		if name := strings.TrimLeft(words[0], "-"); name == "mca" || name == "gmca" { // whose value may begin with a dash
			end = min(3, len(words))
		}
		for end < len(words) && !strings.HasPrefix(words[end], "-") {
			end++
		}
		if err := l.readMPIOption(words[:end], env); err != nil {
			return err
		}
		words = words[end:]
	}
	return nil
}

// placing matches those of mpirun's options that a job cannot do without.
var placing = lazyregexp.New(`^(np?|c|N|ppn|n?per(node|socket)|H|hosts?|(default-)?hostfile|machinefile|rankfile|rf|rank-by|by(node|core|slot)|nolocal|` +
	`cpus-per-(proc|rank)|cpu-(set|list)|(bind-to|map-by).*|wdir|wd|app|am|tune|g?env|g?mca)$`)

func (l *Launch) readMPIOption(words []string, env *[]string) error {
	name, values := strings.TrimLeft(words[0], "-"), words[1:]
	if before, after, found := strings.Cut(name, "="); found {
		name, values = before, append([]string{after}, values...)
	}
	switch {
	case name == "x" && len(values) == 1:
		return l.appendEnv(env, values[0])
	case name == "x":
		return errors.New("-x takes one NAME or NAME=VALUE; quote a value that has spaces")
	case name == "tag-output" && len(values) == 0:
		l.tag = new(true)
	case name == "output-filename" && len(values) == 1:
		l.job.LogDir = values[0]
	case (name == "mca" || name == "gmca") && len(values) == 2:
		return l.setMCA(env, values[0]+"="+values[1])
	case (name == "bind-to" || name == "map-by") && len(values) == 1:
		if err := l.apply(All().Find(name), values[0]); err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	case (name == "oversubscribe" || name == "report-bindings") && len(values) == 0:
		return l.apply(All().Find(name), "true")
	case placing().MatchString(name):
		return fmt.Errorf("%s would change where or how the ranks run; give polaunch its own flag for that, which polaunch --help lists", words[0])
	default:
		l.ignore(strings.Join(words, " "))
	}
	return nil
}
