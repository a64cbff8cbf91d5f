package environ

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/launcher/internal/plan"
)

// Params is what an instance's environment depends on.
type Params struct {
	Plan plan.Plan
	// Instance indexes Plan.Instances.
	Instance int

	JobID string
	// Attempt counts from 0, so it is also the number of restarts so far.
	Attempt     int
	MaxRestarts int

	// MasterAddr and MasterPort are where PyTorch's store is in this attempt. AgentStore says
	// that an agent serves it, and not instance 0.
	MasterAddr string
	MasterPort int
	AgentStore bool
	// ErrorFile is where a PyTorch program may record why it failed.
	ErrorFile string

	// The interfaces, if set, are where those libraries are to listen.
	GlooInterface, NCCLInterface string
	// Cores is how many cores the host's instances share.
	Cores int

	// TagWidth is how many columns of each line the console's tag takes.
	TagWidth int
	// Extra holds the user's own NAME=VALUE settings.
	Extra []string
}

// Build returns the instance's environment, sorted by name. Each of these beats
// the ones before it: our defaults, base, the instance's place in the job, p.Extra.
func Build(base []string, p Params) []string {
	return p.build(base, p.torch(), p.popdist(), p.ascend())
}

// Common is Build without the instance's place in the job.
func Common(base []string, p Params) []string { return p.build(base) }

// Merge joins lists of settings, of which later ones beat earlier ones.
func Merge(lists ...[]string) []string { return sorted(ByName(slices.Concat(lists...))) }

// ByName returns each variable's last value.
func ByName(entries []string) map[string]string {
	env := map[string]string{}
	for _, entry := range entries {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

func (p Params) build(base []string, place ...map[string]string) []string {
	env := p.defaults()
	maps.Copy(env, ByName(base))
	if columns, err := strconv.Atoi(env["COLUMNS"]); err == nil && columns > p.TagWidth {
		env["COLUMNS"] = strconv.Itoa(columns - p.TagWidth)
	}
	for _, variables := range place {
		maps.Copy(env, variables)
	}
	maps.Copy(env, ByName(p.Extra))
	return sorted(env)
}

func sorted(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

func (p Params) place() (plan.Instance, plan.Host) {
	in := p.Plan.Instances[p.Instance]
	return in, p.Plan.Hosts[in.HostIndex]
}

func (p Params) defaults() map[string]string {
	_, host := p.place()
	env := map[string]string{
		"OMP_NUM_THREADS":                 strconv.Itoa(max(p.Cores/len(host.Instances), 1)),
		"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
		// Python holds output back when it goes to a pipe.
		"PYTHONUNBUFFERED": "1",
	}
	env["GLOO_SOCKET_IFNAME"], env["NCCL_SOCKET_IFNAME"] = p.GlooInterface, p.NCCLInterface
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

func (p Params) torch() map[string]string {
	in, host := p.place()
	rank, world := strconv.Itoa(in.Index), strconv.Itoa(len(p.Plan.Instances))
	return map[string]string{
		"RANK":             rank,
		"WORLD_SIZE":       world,
		"LOCAL_RANK":       strconv.Itoa(in.LocalIndex),
		"LOCAL_WORLD_SIZE": strconv.Itoa(len(host.Instances)),
		"GROUP_RANK":       strconv.Itoa(in.HostIndex),
		"GROUP_WORLD_SIZE": strconv.Itoa(len(p.Plan.Hosts)),
		"NODE_RANK":        strconv.Itoa(in.HostIndex),
		"ROLE_NAME":        "default",
		"ROLE_RANK":        rank,
		"ROLE_WORLD_SIZE":  world,
		"MASTER_ADDR":      p.MasterAddr,
		"MASTER_PORT":      strconv.Itoa(p.MasterPort),

		"TORCHELASTIC_RUN_ID":          p.JobID,
		"TORCHELASTIC_RESTART_COUNT":   strconv.Itoa(p.Attempt),
		"TORCHELASTIC_MAX_RESTARTS":    strconv.Itoa(p.MaxRestarts),
		"TORCHELASTIC_ERROR_FILE":      p.ErrorFile,
		"TORCHELASTIC_USE_AGENT_STORE": map[bool]string{true: "True", false: "False"}[p.AgentStore],
	}
}

func (p Params) popdist() map[string]string {
	in, _ := p.place()
	return map[string]string{
		"POPDIST_NUM_TOTAL_REPLICAS":            strconv.Itoa(p.Plan.Replicas),
		"POPDIST_NUM_LOCAL_REPLICAS":            strconv.Itoa(in.Replicas),
		"POPDIST_NUM_IPUS_PER_REPLICA":          strconv.Itoa(p.Plan.IPUsPerReplica),
		"POPDIST_REPLICA_INDEX_OFFSET":          strconv.Itoa(in.FirstReplica),
		"POPDIST_LOCAL_INSTANCE_INDEX":          strconv.Itoa(in.LocalIndex),
		"POPDIST_UNIFORM_REPLICAS_PER_INSTANCE": "1",
	}
}

func (p Params) ascend() map[string]string {
	if p.Plan.RankTable == "" {
		return nil
	}
	in, _ := p.place()
	return map[string]string{
		"RANK_TABLE_FILE":  p.Plan.RankTable,
		"RANK_ID":          strconv.Itoa(in.Index),
		"RANK_SIZE":        strconv.Itoa(len(p.Plan.Instances)),
		"ASCEND_DEVICE_ID": strconv.Itoa(in.Device),
	}
}
