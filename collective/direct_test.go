package collective

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func sumOfOnes(n int) func(*Group) error {
	return func(g *Group) error {
		data := slices.Repeat([]float32{1}, n)
		if err := AllReduce(background, g, data, Sum); err != nil {
			return err
		}
		if i := slices.IndexFunc(data, func(x float32) bool { return x != float32(g.Size()) }); i >= 0 {
			return fmt.Errorf("element %d is %v", i, data[i])
		}
		return nil
	}
}

func TestLongMessagesGoDirectlyAndShortOnesOverNATS(t *testing.T) {
	t.Parallel()
	c := setup{transport: Auto, direct: true, hosts: [][]int{{1}, {1}}}.start(t)
	c.each(t, sumOfOnes(256))
	c.each(t, sumOfOnes(1<<20))
	if got := c[0].BytesSent(); got.NATS != 1<<10 || got.TCP != 4<<20 {
		t.Errorf("sent %+v", got)
	}
}

func TestNATSCarriesWhatAFirewallStops(t *testing.T) {
	t.Parallel()
	together(t, []string{"refuses", "drops"}, func(t *testing.T, firewall string) {
		configs := setup{transport: Auto, direct: true, hosts: [][]int{{1}, {1}}}.configs(t)
		wall := must.Get(net.Listen("tcp", "127.0.0.1:0")) // which never answers
		defer wall.Close()
		if configs[0].Members[1].TCPAddr = wall.Addr().String(); firewall == "refuses" {
			go func() {
				if conn, err := wall.Accept(); err == nil {
					conn.Close()
				}
			}()
		}
		c, _ := connectAll(t, configs)
		c.each(t, sumOfOnes(1<<20))
		if in, out := c[0].BytesSent(), c[1].BytesSent(); in.TCP != 0 || in.NATS != 4<<20 || out.TCP != 4<<20 {
			t.Errorf("sent %+v toward the firewall, and %+v from behind it", in, out)
		}
	})
}

func TestHalvingGivesTheBitsOfOneHost(t *testing.T) {
	t.Parallel()
	const n = 200_001
	var results [][]Float16
	for _, hosts := range [][][]int{{{57}}, slices.Repeat([][]int{{3}}, 19)} {
		c, result := setup{transport: TCP, hosts: hosts}.start(t), make([]Float16, n)
		c.each(t, func(g *Group) error {
			data := make([]Float16, n)
			for i := range data {
				data[i] = Float16((i + 1) * (g.Rank() + 7) * 2654435761 >> 8 & 0xbbff)
			}
			err := AllReduce(background, g, data, Mean)
			if g.Rank() == 56 {
				copy(result, data)
			}
			return err
		})
		if got := c[0].Group(0).Algorithm(); len(hosts) > 1 && got != "halving" {
			t.Fatalf("the schedule is %s", got)
		}
		results = append(results, result)
	}
	if !slices.Equal(results[0], results[1]) {
		t.Error("the means differ")
	}
}
