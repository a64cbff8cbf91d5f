package supervisor

import (
	"maps"
	"slices"

	"github.com/polaunch/polaunch/launcher/internal/control"
)

// fenceFor returns the oldest fence among these members at which the instance has yet to arrive.
func (a *attempt) fenceFor(in *instance, indexes []int) *barrier {
	members := a.instances
	if indexes != nil {
		members = nil
		for _, i := range indexes {
			members = append(members, a.instances[i])
		}
	}
	for _, b := range a.fences {
		if _, came := b.calls[in.Index]; !came && len(b.members) == len(members) && (len(members) == len(a.instances) || slices.Equal(b.members, members)) {
			return b
		}
	}
	a.fences = append(a.fences, &barrier{members: members})
	return a.fences[len(a.fences)-1]
}

func (a *attempt) inMPIInit(b *barrier) bool {
	return slices.ContainsFunc(b.members, func(in *instance) bool { return !in.fenced })
}

// concludeFence sends the members' values once to each host, ahead of the replies.
func (m *Machine) concludeFence(b *barrier) {
	if b.members == nil || len(b.calls) < len(b.members) {
		return
	}
	values := map[string][]byte{}
	for _, call := range b.calls {
		maps.Copy(values, call.Body.(control.Fence).Values)
	}
	for _, h := range m.attempt.hosts {
		if h.pending && len(values) > 0 && len(m.attempt.hosts) > 1 {
			m.do(Send{h.Host.Name, control.Exchanged{Values: values}})
		}
	}
	m.release(b, nil, nil)
}
