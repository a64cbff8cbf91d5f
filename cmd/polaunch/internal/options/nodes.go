package options

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// tokenVariable holds the secret of a job whose nodes the user starts one by one.
const tokenVariable = "POLAUNCH_TOKEN"

const shortToken = 16

// torchrun's default ports, which firewall rules and manifests already name.
const (
	rendezvousPort = 29400
	masterPort     = 29500
)

// settleNodes reads torchrun's flags for the nodes together, since each changes the others' meaning.
func (l *Launch) settleNodes() error {
	job, rdzv := &l.job, &l.job.Rendezvous
	if strings.HasPrefix(l.backend, "etcd") {
		if !l.standalone {
			return errors.New("polaunch's nodes meet without etcd; leave out --rdzv-backend, " +
				"or give --rdzv-backend c10d and one node's address in --rdzv-endpoint")
		}
		l.ignore("--rdzv-backend") // as torchrun does with --standalone
	}
	if l.standalone {
		if job.Nodes > 1 && job.MinNodes != 1 {
			return fmt.Errorf("--standalone means one node, but --nnodes is %d", job.Nodes)
		}
		job.Nodes, job.MinNodes = 1, 0
	}
	rdzv.Dynamic = l.backend == "c10d" && job.Nodes > 0
	if rdzv.Rank != nil && *rdzv.Rank >= max(job.Nodes, 1) && !rdzv.Dynamic {
		return fmt.Errorf("--node-rank is %d, but --nnodes is %d and nodes count from 0", *rdzv.Rank, max(job.Nodes, 1))
	}
	if !job.Meets() {
		return l.settleWithoutRendezvous()
	}
	var err error
	switch {
	case rdzv.Endpoint != "":
		rdzv.Endpoint, err = withPort(rdzv.Endpoint)
	case job.MasterAddr != "":
		rdzv.Endpoint = net.JoinHostPort(strings.Trim(job.MasterAddr, "[]"), strconv.Itoa(cmp.Or(job.MasterPort, masterPort)))
	default:
		err = fmt.Errorf("--nnodes %d needs the address of node 0 in --rdzv-endpoint or --master-addr, or the hosts in -H", job.Nodes)
	}
	if err != nil {
		return err
	}
	if strings.HasSuffix(rdzv.Endpoint, ":"+strconv.Itoa(job.MasterPort)) {
		job.MasterPort = 0 // the nodes meet on it, so PyTorch's store needs another
	}
	job.MasterAddr = "" // which may be one node's own name for the leader, or a service that forwards one port
	l.readToken()
	return nil
}

// settleWithoutRendezvous is for a job that this polaunch starts on all of its hosts.
func (l *Launch) settleWithoutRendezvous() error {
	job, rdzv := &l.job, &l.job.Rendezvous
	if rdzv.Rank != nil && *rdzv.Rank > 0 && job.Listed() {
		return errors.New("with a host list, each node's polaunch would start the whole job; leave out the list, or --node-rank")
	}
	if rdzv.Endpoint != "" {
		l.ignore("--rdzv-endpoint")
	}
	if !job.Listed() && job.MasterAddr == "" {
		job.MasterAddr = rdzv.LocalAddr
	} else if rdzv.LocalAddr != "" {
		l.ignore("--local-addr")
	}
	return nil
}

func (l *Launch) readRendezvousConf(list string) error {
	rdzv := &l.job.Rendezvous
	for pair := range strings.SplitSeq(list, ",") {
		key, value, found := strings.Cut(pair, "=")
		var err error
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case key == "" && !found:
		case !found:
			err = errors.New("it has no value")
		case key == "join_timeout" || key == "timeout" && rdzv.Timeout == 0:
			rdzv.Timeout, err = timeout(value)
		case key == "last_call_timeout":
			rdzv.LastCall, err = grace(value)
		case key == "is_host":
			rdzv.Lead, err = optional(ParseSwitch)(cmp.Or(map[string]string{"t": "1", "y": "1", "f": "0", "n": "0"}[strings.ToLower(value)], value))
		default:
			l.ignore("--rdzv-conf " + key)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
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
