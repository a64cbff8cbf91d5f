package doctor

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/polaunch/polaunch/launcher/internal/remote"
)

// Below or beyond these, a host gets a warning.
const (
	littleSharedMemory = 256 << 20
	fewOpenFiles       = 4096
	largeOffset        = time.Second
)

// remark is something wrong with a host, and what to do about it.
type remark struct {
	host, what, remedy string
	// stops marks a problem that no job gets past; any other is a warning.
	stops bool
}

func diagnose(findings []finding, dir string) []remark {
	var remarks []remark
	for _, f := range findings {
		if f.err != nil {
			remarks = append(remarks, remark{f.name, f.err.Error(), startRemedy(f.err), true})
			continue
		}
		remarks = append(remarks, f.ownRemarks(dir)...)
		for _, other := range findings {
			if d, isBlocked := f.blocked[other.name]; isBlocked {
				remarks = append(remarks, blockedRemark(f.name, other.name, d))
			}
		}
		for _, other := range findings {
			if other.err == nil && other.Kernels > f.Kernels {
				what := fmt.Sprintf("its best kernel set is %s, while %s has %s", f.Kernels, other.name, other.Kernels)
				remarks = append(remarks, remark{f.name, what, "All hosts will use the slower set, so that they compute the same bits. Leave this host out to avoid that.", false})
				break
			}
		}
	}
	return remarks
}

func (f finding) ownRemarks(dir string) (remarks []remark) {
	warn := func(what, remedy string) { remarks = append(remarks, remark{f.name, what, remedy, false}) }
	if f.DirFailure != "" {
		remarks = append(remarks, remark{f.name, fmt.Sprintf("the working directory %s: %s", dir, f.DirFailure),
			"Make or mount it there, or start polaunch in a folder that every host has.", true})
	}
	if f.SharedMemory != 0 && f.SharedMemory < littleSharedMemory {
		warn("/dev/shm has only "+humanize.IBytes(f.SharedMemory)+" free",
			"polaunch does not use it, but NCCL and PyTorch's data loaders do. In a container, raise --shm-size.")
	}
	if f.OpenFiles != 0 && f.OpenFiles < fewOpenFiles {
		warn(fmt.Sprintf("a process may open only %d files", f.OpenFiles), "A large job needs more. Raise nofile in /etc/security/limits.conf.")
	}
	if f.offset.Abs()-f.roundTrip/2 > largeOffset {
		warn("its clock is off by "+signed(f.offset), "Logs and traces of different hosts will not line up. Run chrony or another NTP client.")
	}
	return remarks
}

func blockedRemark(from, to string, d dial) remark {
	remedy := "Let the hosts reach each other's ephemeral TCP and UDP ports through any firewall, or choose another network with --host-subnet."
	return remark{from, d.describe(to), remedy, true}
}

// startRemedy has only words to go by for a failure that ssh or an agent reports.
func startRemedy(err error) string {
	switch {
	case errors.Is(err, remote.ErrPlatform):
		return "Leave this host out, or launch from a machine of its kind."
	case errors.Is(err, remote.ErrCopy):
		return "Make ~/.cache writable there, with room for a copy of polaunch."
	case errors.Is(err, remote.ErrNotInstalled):
		return "Install it on this machine, or name another program with --ssh-command."
	}
	for _, known := range [][2]string{
		{"--host-subnet", "Give --host-subnet a network that every host is on, and that no firewall divides."},
		{"Permission denied (", "Add your public key there with ssh-copy-id, or load it with ssh-add."},
		{"Host key verification failed", "Log in once with ssh, check the host's key, and accept it."},
		{"Could not resolve hostname", "Check the name's spelling, or give it a HostName in ~/.ssh/config."},
		{"Connection refused", "Start sshd there, or give its Port in ~/.ssh/config."},
		{"No route to host", "Check that the host is up, and on a network that this machine reaches."},
		{"Network is unreachable", "Check the address, and this machine's routes."},
	} {
		if strings.Contains(err.Error(), known[0]) {
			return known[1]
		}
	}
	return "Check that ssh reaches the host without a prompt, and that no firewall stands between it and this machine."
}
