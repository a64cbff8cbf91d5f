package bridge

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/internal/secret"
)

// A rankInfo is what a rank tells the others through the store.
type rankInfo struct {
	Rank int
	// Job is empty unless the process can join a polaunch job, as that instance of so many.
	Job                 string
	Instance, Instances int
	// Node is the launcher's index of the host, if it gives one.
	Node string

	Hostname string
	// Ranks with one Domain can open each other's Memory, a path under /proc.
	Machine, Domain, Memory string
	Secret                  []byte // rank 0's is used
}

// A rendezvous is one rank's way to a new group: introduce itself, listen, connect.
//
// Ranks that are all the instances of a job use its world. Others, as under torchrun,
// make their own, with the memory of each host's first rank and TCP between hosts.
type rendezvous struct {
	rank     int
	memory   *os.File
	ranks    []rankInfo
	listener net.Listener
}

func (b *Bridge) introduce(id int64, c rankInfo) (_ rankInfo, err error) {
	if in := b.instance.Load(); in != nil && in.World().Err() != nil {
		c.Job = ""
	}
	r := &rendezvous{rank: c.Rank}
	if r.memory, err = memfile.New("collective"); err != nil {
		return c, err
	}
	b.rendezvous.put(id, r)
	c.Hostname, _ = os.Hostname()
	c.Memory, c.Secret = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), r.memory.Fd()), secret.New()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	c.Machine = c.Hostname + string(boot)
	pids, _ := os.Readlink("/proc/self/ns/pid")
	c.Domain = fmt.Sprint(c.Machine, pids, os.Getuid(), " ", c.Node)
	if _, err := os.Stat(c.Memory); err != nil { // as on macOS
		c.Domain = fmt.Sprint("rank ", c.Rank)
	}
	return c, nil
}

// instances returns each rank's instance, or nil unless the ranks are all those of one job.
func (r *rendezvous) instances() (indexes []int) {
	seen := map[int]bool{}
	for _, c := range r.ranks {
		if c.Job == "" || c.Job != r.ranks[0].Job || c.Instances != len(r.ranks) || seen[c.Instance] {
			return nil
		}
		indexes, seen[c.Instance] = append(indexes, c.Instance), true
	}
	return indexes
}

// listen returns this rank's address, or on every rank "" if they need none.
func (r *rendezvous) listen(ranks []rankInfo, networkInterface, master string) (string, error) {
	r.ranks = ranks
	if r.instances() != nil || !slices.ContainsFunc(ranks, func(c rankInfo) bool { return c.Domain != ranks[0].Domain }) {
		return "", nil
	}
	oneMachine := !slices.ContainsFunc(ranks, func(c rankInfo) bool { return c.Machine != ranks[0].Machine })
	ip, err := ownAddress(networkInterface, master, oneMachine)
	if err != nil {
		return "", err
	}
	if r.listener, err = net.Listen("tcp", net.JoinHostPort(ip.String(), "0")); err != nil {
		return "", err
	}
	return r.listener.Addr().String(), nil
}

// ownAddress prefers the named interface, and then the one that leads to the master.
func ownAddress(networkInterface, master string, oneMachine bool) (net.IP, error) {
	addresses, err := net.InterfaceAddrs()
	if networkInterface != "" {
		named, lookup := net.InterfaceByName(networkInterface)
		if lookup != nil {
			return nil, fmt.Errorf("GLOO_SOCKET_IFNAME=%s: %w", networkInterface, lookup)
		}
		addresses, err = named.Addrs()
	} else if ip := routeTo(cmp.Or(master, "localhost")); ip != nil && (oneMachine || !ip.IsLoopback()) {
		return ip, nil
	}
	for _, address := range addresses {
		if a, ok := address.(*net.IPNet); ok && (a.IP.IsGlobalUnicast() || networkInterface != "" && a.IP.IsLoopback()) {
			return a.IP, nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("this host has no address for the other ranks to reach; name an interface in GLOO_SOCKET_IFNAME"))
}

// routeTo returns the source address of packets to a host, and sends none.
func routeTo(host string) net.IP {
	conn, err := net.Dial("udp", net.JoinHostPort(host, "9"))
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).IP
}

// connect reports whether the new group's ranks share memory.
func (b *Bridge) connect(id int64, addresses []string, timeout time.Duration) (bool, error) {
	r := b.rendezvous.take(id)
	defer r.memory.Close()
	if indexes := r.instances(); indexes != nil {
		if err := b.join(); err != nil {
			return false, err
		}
		return b.addSubgroup(id, b.instance.Load().World(), b.instances, indexes)
	}
	own := r.ranks[r.rank]
	first := slices.IndexFunc(r.ranks, func(c rankInfo) bool { return c.Domain == own.Domain })
	shared := r.memory
	if first != r.rank {
		var err error
		if shared, err = os.OpenFile(r.ranks[first].Memory, os.O_RDWR, 0); err != nil {
			return false, fmt.Errorf("open the shared memory of rank %d: %w", first, err)
		}
		defer shared.Close()
	}
	world, err := collective.Connect(context.Background(), collective.Config{
		Secret: r.ranks[0].Secret, Members: r.members(addresses), Index: r.rank, SharedMemory: shared,
		Transport: collective.TCP, Listener: r.listener, OpTimeout: timeout, Logger: warnings(),
	})
	if err != nil {
		return false, err
	}
	world.SetOpTimeout(0)
	b.groups.put(id, &group{Group: world.Group(0), world: world, owner: true})
	return world.Group(0).OneHost(), nil
}

func (r *rendezvous) members(addresses []string) []collective.Member {
	members, names, namesakes := make([]collective.Member, len(r.ranks)), map[string]string{}, map[string]int{}
	for rank, c := range r.ranks {
		if names[c.Domain] == "" {
			names[c.Domain] = cmp.Or(c.Hostname, "localhost")
			if namesakes[c.Hostname]++; namesakes[c.Hostname] > 1 {
				names[c.Domain] += fmt.Sprint("#", namesakes[c.Hostname])
			}
		}
		members[rank] = collective.Member{Host: names[c.Domain], Ranks: 1}
		if addresses != nil {
			members[rank].TCPAddr = addresses[rank]
		}
	}
	return members
}

// warnings prints whom a collective has long waited for.
func warnings() zerolog.Logger {
	console := zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, PartsOrder: []string{zerolog.MessageFieldName}}
	return zerolog.New(console).Level(zerolog.WarnLevel)
}
