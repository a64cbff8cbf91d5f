package mesh

import (
	"testing"

	"pgregory.net/rapid"
)

func largeMesh() *Mesh {
	transport := &NATS{URLs: make([]string, 8192)}
	return New(Config{Members: 8192, Transport: transport, SpareCredit: transport.SpareCredit()})
}

func TestTheFewThatSendGetLongWindows(t *testing.T) {
	m, lines := largeMesh(), make([]creditLine, 10)
	for range 10 { // round trips
		for i := range lines {
			m.arrived(&lines[i], m.window+lines[i].borrowed)
		}
	}
	for _, line := range lines {
		if window := m.window + line.borrowed; window < 1<<20 {
			t.Errorf("a window has grown from %d to only %d", m.window, window)
		}
	}
}

func TestCreditNeverPassesWhatTheServerHoldsNorRunsOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, lines := largeMesh(), make([]creditLine, rapid.IntRange(1, 60).Draw(t, "senders"))
		granted := make([]int, len(lines)) // beyond the first window
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 1000), 500, 2000).Draw(t, "turns") {
			i := n % len(lines)
			sent := (m.window + granted[i]) / (1 + n%5)
			granted[i] += m.arrived(&lines[i], sent) - sent
			total := 0
			for _, bytes := range granted {
				total += max(bytes, 0)
			}
			if total > spareBacklog || m.window+granted[i] < m.window*3/4 {
				t.Fatalf("the senders have %v beyond their windows of %d", granted, m.window)
			}
		}
	})
}
