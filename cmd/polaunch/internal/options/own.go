package options

import (
	"fmt"
	"os"
	"strings"
	"time"
)

func layoutFlags() []*Flag {
	return []*Flag{{
		Name: "num-instances", Aliases: []string{"n", "np"}, Value: "N",
		Usage: "processes in the whole job (default: the hosts' slots, or 1)",
		set:   into(count, func(l *Launch) *int { return &l.job.Instances }),
	}, {
		Name: "num-replicas", Value: "N",
		Usage: "replicas in the whole job, a multiple of -n",
		set:   into(count, func(l *Launch) *int { return &l.job.Replicas }),
	}, {
		Name: "ipus-per-replica", Value: "N",
		Usage: "simulated IPUs that one replica spans",
		set:   into(count, func(l *Launch) *int { return &l.job.IPUsPerReplica }),
	}, {
		Name: "host", Aliases: []string{"H", "hosts"}, Value: "LIST", repeats: true,
		Usage: "hosts, as in a,b or a:2,user@b:4 or node[01-08]",
		set:   func(l *Launch, value string) error { return appendHosts(&l.job.Hosts, value) },
	}, {
		Name: "hostfile", Aliases: []string{"machinefile", "f"}, Value: "FILE", isPath: true,
		Usage: "a file of hosts, with lines such as \"a slots=2\"",
		set:   into(text, func(l *Launch) *string { return &l.job.HostFile }),
	}, {
		Name: "rank-table", Value: "FILE", isPath: true,
		Usage: "an Ascend rank table, which places each instance",
		set:   into(text, func(l *Launch) *string { return &l.job.RankTable }),
	}, {
		Name: "numa-aware", TakesWord: true,
		Usage: "bind each instance to its share of the CPUs and memory",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.job.NUMA }),
	}}
}

func longJobFlags() []*Flag {
	return []*Flag{{
		Name: "detach", perRun: true,
		Usage: "return once the job has started, and print its id",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.Detach }),
	}, {
		Name: "name", Value: "NAME",
		Usage: "a name for the job, for logs, wait, stop and hosts",
		set:   into(text, func(l *Launch) *string { return &l.job.Name }),
	}, {
		Name: "sync", Value: "DIR", isPath: true,
		Usage: "copy this folder to the hosts, and run in the copy",
		set:   into(text, func(l *Launch) *string { return &l.job.Sync }),
	}}
}

func networkFlags() []*Flag {
	return []*Flag{{
		Name: "ssh-command", Value: "COMMAND",
		Usage: "what reaches a host, with any arguments (default: ssh)",
		set:   into(commandWords, func(l *Launch) *[]string { return &l.job.SSHCommand }),
	}, {
		Name: "host-subnet", Value: "CIDR|NAME",
		Usage: "the network between hosts, as a CIDR or an interface",
		set:   into(text, func(l *Launch) *string { return &l.job.Subnet }),
	}, {
		Name: "transport", Value: "NAME", Choices: []string{"auto", "nats", "tcp"},
		Usage: "what carries the collectives' data",
		set:   into(text, func(l *Launch) *string { return &l.job.Transport }),
	}, {
		Name: "algo", Value: "NAME",
		Usage: "the collectives' algorithm, or an HCCL string (default: auto)",
		set:   into(algorithm, func(l *Launch) *string { return &l.job.Algorithm }),
	}, {
		Name: "nats-url", Value: "URL",
		Usage: "use an existing NATS cluster (default: $" + natsURLVariable + ")",
		set:   into(text, func(l *Launch) *string { return &l.job.NATSURL }),
	}, {
		Name: "nats-creds", Value: "FILE", isPath: true,
		Usage: "a credentials file for that cluster",
		set:   into(text, func(l *Launch) *string { return &l.job.NATSCredentials }),
	}, {
		Name: "nats-ca", Value: "FILE", isPath: true,
		Usage: "the certificates that its TLS is checked against",
		set:   into(text, func(l *Launch) *string { return &l.job.NATSCA }),
	}, {
		Name: "nats-cert", Value: "FILE", isPath: true,
		Usage: "a client's certificate for that cluster",
		set:   into(text, func(l *Launch) *string { return &l.job.NATSCert }),
	}, {
		Name: "nats-key", Value: "FILE", isPath: true,
		Usage: "that certificate's key",
		set:   into(text, func(l *Launch) *string { return &l.job.NATSKey }),
	}, {
		Name:  "encrypt",
		Usage: "use TLS (default: for what leaves a machine); --encrypt=false turns it off",
		set:   into(optional(ParseSwitch), func(l *Launch) **bool { return &l.job.Encrypt }),
	}}
}

func failureFlags() []*Flag {
	return []*Flag{{
		Name: "max-restarts", Value: "N",
		Usage: "restarts after a failure (default: 3 for built-in commands, else 0)",
		set:   into(optional(index), func(l *Launch) **int { return &l.maxRestarts }),
	}, {
		Name: "spare-hosts", Value: "LIST", repeats: true,
		Usage: "hosts that take over from lost ones",
		set:   func(l *Launch, value string) error { return appendHosts(&l.job.SpareHosts, value) },
	}, {
		Name: "grace", Value: "TIME",
		Usage: "from SIGTERM to SIGKILL (default: 10s)",
		set:   into(grace, func(l *Launch) *time.Duration { return &l.job.Grace }),
	}, {
		Name: "hang-timeout", Value: "TIME",
		Usage: "how long a host or an instance may be frozen (default: 15s)",
		set:   into(timeout, func(l *Launch) *time.Duration { return &l.job.HangTimeout }),
	}, {
		Name: "collective-timeout", Value: "TIME",
		Usage: "how long a collective may wait for a rank (default: 30m)",
		set:   into(timeout, func(l *Launch) *time.Duration { return &l.job.CollectiveTimeout }),
	}}
}

func pythonFlags() []*Flag {
	return []*Flag{{
		Name: "torch-backend", Value: "polaunch", Choices: []string{"polaunch"},
		Usage: "give our backend to a script that asks for gloo, or for none",
		set:   into(text, func(l *Launch) *string { return &l.job.TorchBackend }),
	}, {
		Name: "preload", Value: "MODULES", repeats: true,
		Usage: "import these, such as torch, once on each host, and fork the instances",
		set: func(l *Launch, value string) error {
			for name := range strings.SplitSeq(value, ",") {
				l.job.Preload = append(l.job.Preload, strings.TrimSpace(name))
			}
			return nil
		},
	}}
}

func outputFlags() []*Flag {
	return []*Flag{{
		Name: "tag-output", TakesWord: true,
		Usage: "start each line with its host and instance (default: on a terminal)",
		set:   into(optional(ParseSwitch), func(l *Launch) **bool { return &l.tag }),
	}, {
		Name: "only-output-from-instance", Value: "LIST", repeats: true,
		Usage: "show the output of these instances alone, as in 0,3",
		set:   func(l *Launch, value string) error { return appendIndexes(&l.onlyInstances, value) },
	}, {
		Name: "log-dir", Aliases: []string{"output-filename"}, Value: "DIR", isPath: true,
		Usage: "keep a file of output for each instance and attempt",
		set:   into(text, func(l *Launch) *string { return &l.job.LogDir }),
	}, {
		Name: "env", Aliases: []string{"x"}, Value: "NAME[=VALUE]", repeats: true,
		Usage: "set a variable in every instance",
		set: func(l *Launch, value string) error {
			before := len(l.OwnEnv)
			err := l.appendEnv(&l.OwnEnv, value)
			l.job.Env = append(l.job.Env, l.OwnEnv[before:]...)
			return err
		},
	}, {
		Name: "stdin", Value: "I|none",
		Usage: "the instance that gets the input (default: 0)",
		set: func(l *Launch, value string) (err error) {
			if l.NoStdin = strings.EqualFold(value, "none"); !l.NoStdin {
				l.job.StdinInstance, err = index(value)
			}
			return err
		},
	}, {
		Name: "verbose", Aliases: []string{"v"}, repeats: true,
		Usage: "say what the launcher does; -vv says more",
		set:   louder(1),
	}}
}

func otherFlags() []*Flag {
	return []*Flag{{
		Name: "dry-run", perRun: true,
		Usage: "print the plan and start nothing",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.DryRun }),
	}, {
		Name: "print-topology", TakesWord: true,
		Usage: "draw the hosts, instances and replicas as a grid",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.PrintTopology }),
	}, {
		Name:  "allow-different-files",
		Usage: "run even if the program or its script differs between hosts",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.job.AllowDifferentFiles }),
	}, {
		Name: "kernels", Value: "NAME", Choices: []string{"avx512", "avx2", "go"},
		Usage: "force a kernel set",
		set:   into(text, func(l *Launch) *string { return &l.job.Kernels }),
	}, {
		Name: "executable-cache-path", Value: "DIR", isPath: true,
		Usage: "the folder of compiled executables",
		set:   (*Launch).setCachePath,
	}, {
		Name: "import-config", Value: "FILE", perRun: true,
		Usage: "read launch flags from a file; the command line wins",
		set:   into(text, func(l *Launch) *string { return &l.importPath }),
	}, {
		Name: "export-config", Value: "FILE", perRun: true,
		Usage: "write the launch flags to a file",
		set:   into(text, func(l *Launch) *string { return &l.ExportPath }),
	}, {
		Name: "overwrite-config", TakesWord: true, perRun: true,
		Usage: "let --export-config replace a file",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.overwrite }),
	}}
}

// appendEnv reads NAME=VALUE, or NAME for the launcher's own value.
func (l *Launch) appendEnv(env *[]string, value string) error {
	name, _, hasValue := strings.Cut(value, "=")
	if name == "" || strings.ContainsAny(name, " \t") {
		return fmt.Errorf("%q is not a variable's name", name)
	}
	if !hasValue {
		own, isSet := os.LookupEnv(name)
		if !isSet {
			l.noticef("-x %s: the variable is not set here, so it is not passed on", name)
			return nil
		}
		value += "=" + own
	}
	*env = append(*env, value)
	return nil
}

// exported is the setter of a flag that reaches instances as a variable.
func exported(name string) setter {
	return func(l *Launch, value string) error { return l.appendEnv(&l.job.Env, name+"="+value) }
}

func (l *Launch) setCachePath(value string) (err error) {
	if l.job.CachePath, err = text(value); err != nil {
		return err
	}
	return exported("POPDIST_EXECUTABLE_CACHE_PATH")(l, value)
}

func louder(by int) setter {
	return func(l *Launch, value string) error {
		on, err := ParseSwitch(value)
		if on {
			l.job.Verbosity += by
		}
		return err
	}
}
