package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/launcher/internal/address"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/environ"
	"github.com/polaunch/polaunch/launcher/internal/mpi"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// sharedDir is where an agent with this scratch folder lets MPI libraries keep their shared memory.
func sharedDir(scratch string) string {
	if info, err := os.Stat("/dev/shm"); err != nil || !info.IsDir() {
		return filepath.Join(scratch, "mpi")
	}
	return filepath.Join("/dev/shm", filepath.Base(scratch)+"-mpi")
}

// serveMPI gives the attempt a world of its own, unless its program cannot be one of MPI's.
func (t *attempt) serveMPI() (err error) {
	a := t.agent
	if a.program.Builtin || a.program.NoMPI {
		return nil
	}
	from := func(rank int, body any) control.From {
		return control.From{Attempt: t.Attempt, Instance: rank, Body: body}
	}
	ranks := len(t.Plan.Hosts[t.Host].Instances)
	if a.addr.IsLoopback() {
		ranks = len(t.Plan.Instances)
	}
	network := ""
	if a.addr.Is4() {
		network = address.InterfaceOf(a.host, a.addr)
	}
	t.world = mpi.New(t.ctx, mpi.Config{
		Plan: t.Plan, Host: t.Host, Hostnames: t.Hostnames, OneMachine: a.addr.IsLoopback(), Program: a.program,
		Oversubscribed: ranks > t.cores,
		Interface:      network,
		Dir:            sharedDir(cmp.Or(a.scratch, "polaunch-"+rand.Text())),
		Name:           fmt.Sprintf("polaunch-%.16x", a.job.Secret.Key(fmt.Sprint("mpi ", t.Attempt))),
		Fence: func(rank int, f control.Fence) error {
			_, err := t.launcher.Call(t.ctx, from(rank, f))
			return err
		},
		Notice: func(rank int, text string) { t.launcher.Notify(from(rank, control.Notice{Text: text})) },
		Lstopo: t.lstopo,
		Abort: func(rank int) {
			t.each(func(in *instance) {
				if in.Index == rank {
					a.reaper.SignalGroup(in.pid, syscall.SIGKILL)
				}
			})
		},
	})
	t.pmix, err = t.world.ListenPMIx()
	return err
}

// scanTimeout is when the ranks are left to scan the machine for themselves.
const scanTimeout = 10 * time.Second

func (t *attempt) lstopo(rank int, args ...string) bool {
	a, pid := t.agent, 0
	t.each(func(in *instance) {
		if in.Index == rank {
			pid = in.pid
		}
	})
	path, err := mpi.FindLstopo(pid)
	if err != nil {
		return false
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer null.Close()
	ctx, cancel := context.WithTimeout(t.ctx, scanTimeout)
	defer cancel()
	status, err := a.reaper.Run(ctx, proc.Command{
		Path: path, Args: append([]string{path}, args...), Env: environ.Merge(a.env, a.program.Extra), Files: []*os.File{null, null, null}, Tied: true,
	})
	return err == nil && status == 0
}

// openPMI returns the instance's end of its PMI-1 socket.
func (in *instance) openPMI() (*os.File, error) {
	if in.attempt.world == nil {
		return nil, nil
	}
	own, far, err := wire.Pair()
	if err == nil {
		go in.attempt.world.ServePMI(in.Index, own)
	}
	return far, err
}

// withMPI adds the variables of MPI to an instance's, beneath the user's settings of the libraries.
func (in *instance) withMPI(base, extra []string) []string {
	t := in.attempt
	if t.world == nil {
		return base
	}
	return slices.Concat(t.world.Defaults(slices.Concat(base, extra)), base, t.world.Variables(in.Index, pmiFD, t.pmix))
}
