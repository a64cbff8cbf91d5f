package hosts

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// Limits on what a list may expand to. Larger input is refused before it is built.
const (
	MaxHosts = 1 << 16
	MaxSlots = 1 << 16
)

// Host is one name in a job's host list. Two names are two hosts, even on one machine.
type Host struct {
	// Name is a host name, an ssh alias or an address without brackets.
	Name string
	// User is the login on that host; empty leaves it to ssh.
	User string
	// Slots is how many instances the host takes, or 0 if the list does not say.
	Slots int
	// Self says that the name is this machine's own. No reader sets it.
	Self bool
}

// Local reports whether the host is this machine, so that its agent starts without ssh.
func (h Host) Local() bool {
	if addr, err := netip.ParseAddr(h.Name); err == nil {
		return h.Self || addr.IsLoopback()
	}
	return h.Self || strings.EqualFold(h.Name, "localhost")
}

// Target is the host as ssh takes it.
func (h Host) Target() string {
	if h.User == "" {
		return h.Name
	}
	return h.User + "@" + h.Name
}

// Neither may begin with a dash, which ssh would read as an option.
var (
	validName = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	validUser = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.@\\-]*$`)
	validZone = lazyregexp.New(`^[A-Za-z0-9_.-]*$`)
)

// checkName returns the name as the job will use it: an address in its shortest form.
func checkName(name string) (string, error) {
	if len(name) > maxName {
		return "", fmt.Errorf("%.60q is longer than a host name can be", name)
	}
	if addr, err := netip.ParseAddr(name); err == nil && validZone().MatchString(addr.Zone()) {
		return addr.String(), nil
	}
	if !validName().MatchString(name) {
		return "", fmt.Errorf("%.60q is not a host name or an address", name)
	}
	if _, err := strconv.Atoi(name); err == nil {
		return "", fmt.Errorf("%q is a number, not a host; give a host's slots as HOST:%s", name, name)
	}
	return name, nil
}

func parseSlots(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > MaxSlots {
		return 0, fmt.Errorf("the slot count %.20q is not a whole number from 1 to %d", text, MaxSlots)
	}
	return n, nil
}

// set gathers hosts in the order of their first mention. Repeats add up.
type set struct {
	hosts    []Host
	index    map[string]int
	mentions int
}

func (s *set) add(h Host) error {
	// Counting mentions, not hosts, also bounds a list that repeats one large range.
	if s.mentions++; s.mentions > 2*MaxHosts {
		return errTooMany
	}
	key := strings.ToLower(h.Name)
	i, seen := s.index[key]
	if !seen {
		if len(s.hosts) == MaxHosts {
			return errTooMany
		}
		if s.index == nil {
			s.index = map[string]int{}
		}
		s.index[key] = len(s.hosts)
		s.hosts = append(s.hosts, h)
		return nil
	}
	first := &s.hosts[i]
	if first.User != h.User {
		return fmt.Errorf("one host is given with two logins, as %s and %s", first.Target(), h.Target())
	}
	first.Slots = max(first.Slots, 1) + max(h.Slots, 1)
	if first.Slots > MaxSlots {
		return fmt.Errorf("%s has more than %d slots", h.Name, MaxSlots)
	}
	return nil
}

var errTooMany = fmt.Errorf("the list names more than %d hosts", MaxHosts)
