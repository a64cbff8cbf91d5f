package collective

import (
	"fmt"
	"strings"

	"github.com/polaunch/polaunch/internal/plural"
)

// A topology says where every rank of a world lives. A node is a set of members
// that share memory: a host, or with the NATS transport one process.
type topology struct {
	members  []Member
	first    []int // each member's first rank, and then the world's size
	memberOf []int // by rank
	// By member: the first member of its node, and of its host.
	nodes, hosts []int
}

func newTopology(c *Config) topology {
	s := topology{members: c.Members}
	hosts := map[string]int{}
	for i, m := range c.Members {
		s.first = append(s.first, len(s.memberOf))
		for range m.Ranks {
			s.memberOf = append(s.memberOf, i)
		}
		if _, known := hosts[m.Host]; !known {
			hosts[m.Host] = i
		}
		s.hosts = append(s.hosts, hosts[m.Host])
		if c.Transport == NATS {
			s.nodes = append(s.nodes, i)
		} else {
			s.nodes = append(s.nodes, hosts[m.Host])
		}
	}
	s.first = append(s.first, len(s.memberOf))
	return s
}

// nodeMembers and hostMembers return a member and those that it shares with.
func (s *topology) nodeMembers(member int) []int { return sharing(s.nodes, member) }
func (s *topology) hostMembers(member int) []int { return sharing(s.hosts, member) }

func sharing(domains []int, member int) (members []int) {
	for other, domain := range domains {
		if domain == domains[member] {
			members = append(members, other)
		}
	}
	return members
}

func (s *topology) oneNode() bool { return len(s.nodeMembers(0)) == len(s.members) }

func (s *topology) ranksOnHost(member int) (ranks int) {
	for _, peer := range s.hostMembers(member) {
		ranks += s.members[peer].Ranks
	}
	return ranks
}

func (s *topology) nameMember(member int) string {
	var ranks []int
	for rank := s.first[member]; rank < s.first[member+1]; rank++ {
		ranks = append(ranks, rank)
	}
	return s.nameRanks(ranks...)
}

// nameRanks writes ascending world ranks as in "ranks 0-2,5 on a and rank 3 on b".
func (s *topology) nameRanks(ranks ...int) string {
	const mostHosts = 8
	var hosts, phrases []string
	byHost := map[string][]int{}
	for _, rank := range ranks {
		host := s.members[s.memberOf[rank]].Host
		if byHost[host] == nil {
			hosts = append(hosts, host)
		}
		byHost[host] = append(byHost[host], rank)
	}
	for _, host := range hosts[:min(len(hosts), mostHosts)] {
		text := plural.Numbered("rank", byHost[host])
		if host != "" {
			text += " on " + host
		}
		phrases = append(phrases, text)
	}
	if more := len(hosts) - mostHosts; more > 0 {
		phrases = append(phrases, fmt.Sprintf("ranks on %d more hosts", more))
	}
	return strings.Join(phrases, " and ")
}
