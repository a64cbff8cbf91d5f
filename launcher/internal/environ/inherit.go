package environ

import (
	"slices"
	"strings"
)

// Inherit returns the environment that a remote instance starts from: the
// launcher's, except that whatever belongs to one host, or to another login, comes
// from own, the environment of that host's agent.
func Inherit(launcher, own []string) []string {
	env := slices.DeleteFunc(slices.Clone(launcher), hostBound)
	here, user := ByName(own), ByName(launcher)["USER"]
	underSlurm, otherLogin := here["SLURM_STEP_ID"] != "", user != "" && user != here["USER"]
	for _, entry := range own {
		// Slurm hands each node its own devices, which must beat those of the launcher's node.
		if hostBound(entry) || underSlurm && matches(entry, deviceLists) || otherLogin && matches(entry, perLogin) {
			name, _, _ := strings.Cut(entry, "=")
			env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
			env = append(env, entry)
		}
	}
	return env
}

// A pattern that ends in = matches one variable, and any other a family.
var (
	perHost = []string{
		"HOSTNAME=", "SSH_", "DISPLAY=", "XAUTHORITY=", "TMPDIR=", "KRB5CCNAME=",
		"XDG_RUNTIME_DIR=", "XDG_SESSION_", "DBUS_SESSION_BUS_ADDRESS=",
		"SLURMD_", "SLURM_NODEID=", "SLURM_PROCID=", "SLURM_LOCALID=", "SLURM_GTIDS=", "SLURM_TASK_PID=",
		"SLURM_CPUS_ON_NODE=", "SLURM_GPUS_ON_NODE=", "SLURM_JOB_GPUS=", "SLURM_STEP_GPUS=",
		"SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_TOPOLOGY_ADDR",
	}
	perLogin    = []string{"USER=", "LOGNAME=", "HOME="}
	deviceLists = []string{"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "GPU_DEVICE_ORDINAL="}
)

func hostBound(entry string) bool { return matches(entry, perHost) }

func matches(entry string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return strings.HasPrefix(entry, pattern) })
}
