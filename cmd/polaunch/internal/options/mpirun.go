package options

import (
	"fmt"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

func mpirunFlags() []*Flag {
	return []*Flag{{
		Name: "mpi", Value: "NAME", Choices: []string{"auto", "none"},
		Usage: "whether programs that call MPI_Init share a world",
		set:   func(l *Launch, value string) error { l.job.NoMPI = value == "none"; return nil },
	}, {
		Name: "npernode", Aliases: []string{"N", "ppn"}, Value: "N",
		Usage: "slots on each host",
		set:   into(count, func(l *Launch) *int { return &l.job.SlotsPerHost }),
	}, {
		Name: "map-by", Value: "slot|node|ppr:N:node",
		Usage: "fill each host in turn, deal the ranks out, or put N on each",
		set:   (*Launch).mapBy,
	}, {
		Name:  "oversubscribe",
		Usage: "let the instances pass the hosts' slots",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.job.Oversubscribe }),
	}, {
		Name: "bind-to", Value: "NAME", Choices: []string{"none", "core", "numa"},
		Usage: "what each instance is bound to",
		set:   func(l *Launch, value string) error { l.job.BindTo = strings.TrimPrefix(value, "none"); return nil },
	}, {
		Name:  "report-bindings",
		Usage: "print each instance's CPUs",
		set:   into(ParseSwitch, func(l *Launch) *bool { return &l.job.ReportBindings }),
	}, {
		Name: "wdir", Aliases: []string{"wd"}, Value: "DIR", isPath: true,
		Usage: "the instances' working directory",
		set:   into(text, func(l *Launch) *string { return &l.job.Dir }),
	}, {
		Name: "mca", Aliases: []string{"gmca"}, Value: "KEY VALUE", Pair: true, repeats: true,
		Usage: "a parameter of Open MPI",
		set:   func(l *Launch, pair string) error { return l.setMCA(&l.job.Env, pair) },
	}, {
		Name: "genv", Value: "NAME VALUE", Pair: true, repeats: true,
		Usage: "set a variable in every instance of every program",
		set:   func(l *Launch, pair string) error { return l.appendEnv(&l.job.Env, pair) },
	}}
}

var processesPerResource = lazyregexp.New(`^ppr:(\d+):node$`)

func (l *Launch) mapBy(value string) (err error) {
	policy, oversubscribe := strings.CutSuffix(strings.ToLower(value), ":oversubscribe")
	if match := processesPerResource().FindStringSubmatch(policy); match != nil {
		l.job.SlotsPerHost, err = count(match[1])
	} else if policy != "slot" && policy != "node" && policy != "" {
		return fmt.Errorf("%s is not supported; give slot, node or ppr:N:node, and --numa-aware for a share of the cores", value)
	}
	l.job.RoundRobin, l.job.Oversubscribe = policy == "node", l.job.Oversubscribe || oversubscribe
	return err
}

// setMCA passes a parameter on to the ranks, and acts on those that mpirun itself reads.
func (l *Launch) setMCA(env *[]string, pair string) (err error) {
	switch key, value, _ := strings.Cut(pair, "="); {
	case key == "btl_tcp_if_include":
		first, others, _ := strings.Cut(value, ",")
		l.job.Subnet = first
		if others != "" {
			l.noticef("btl_tcp_if_include: using %s, the first network of the list", first)
		}
	case key == "plm_rsh_agent" || key == "plm_ssh_agent":
		l.job.SSHCommand, err = commandWords(value)
		return err
	case key == "plm_rsh_args" || key == "plm_ssh_args":
		l.sshArgs, err = commandWords(value)
		return err
	case key == "rmaps_base_oversubscribe":
		l.job.Oversubscribe, err = ParseSwitch(value)
		return err
	case strings.HasPrefix(key, "rmaps") || strings.HasSuffix(key, "binding_policy") && value != "none" || strings.HasSuffix(key, "_hostfile") || key == "mca_base_env_list":
		return fmt.Errorf("%s is for mpirun itself; use --map-by, --bind-to, --hostfile or -x", key)
	}
	return l.appendEnv(env, "OMPI_MCA_"+pair)
}
