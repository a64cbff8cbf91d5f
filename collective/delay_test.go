package collective

import (
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/must"
)

// A distantListener's connections deliver each byte a millisecond after it came.
type distantListener struct{ net.Listener }

type distantConn struct {
	net.Conn
	late *io.PipeReader
}

func (c distantConn) Read(b []byte) (int, error) { return c.late.Read(b) }

func (c distantConn) Close() error {
	c.late.Close()
	return c.Conn.Close()
}

func (l distantListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	type packet struct {
		due  time.Time
		data []byte
	}
	wire := make(chan packet, 1024)
	late, arriving := io.Pipe()
	go func() {
		defer close(wire)
		for buffer := make([]byte, 256<<10); ; {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{time.Now().Add(time.Millisecond), slices.Clone(buffer[:n])}
		}
	}()
	go func() {
		defer arriving.Close()
		for p := range wire {
			time.Sleep(time.Until(p.due))
			_, _ = arriving.Write(p.data)
		}
	}()
	return distantConn{conn, late}, nil
}

// BenchmarkDistantHosts compares auto with the canonical algorithms, on three
// hosts of two ranks with a millisecond of delay between them.
func BenchmarkDistantHosts(b *testing.B) {
	for _, kib := range []int{1, 64, 256, 1 << 10, 16 << 10} {
		for _, algorithm := range algorithms[:3] {
			b.Run(fmt.Sprintf("%dKiB/%s", kib, algorithm), func(b *testing.B) {
				configs := setup{transport: TCP, hosts: [][]int{{2}, {2}, {2}}}.configs(b)
				for i := range configs {
					configs[i].Algorithm, configs[i].Listener = algorithm, distantListener{configs[i].Listener}
				}
				c, _ := connectAll(b, configs)
				c.each(b, func(g *Group) error {
					data := must.Get(Alloc[float32](g, kib<<8))
					defer Free(g, data)
					err := AllReduce(background, g, data, Sum)
					if g.Rank() == 0 {
						b.ResetTimer()
						defer b.StopTimer()
					}
					for i := 0; i < b.N && err == nil; i++ {
						err = AllReduce(background, g, data, Sum)
					}
					return err
				})
			})
		}
	}
}
