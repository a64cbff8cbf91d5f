package collective_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"sync"

	"github.com/polaunch/polaunch/collective"
)

// inWorld runs f on each rank of a world inside this process.
func inWorld(ranks int, f func(ctx context.Context, g *collective.Group) error) {
	world, err := collective.Local(ranks)
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	if err := world.Each(func(g *collective.Group) error { return f(context.Background(), g) }); err != nil {
		fmt.Println(err)
	}
}

func Example() {
	world, err := collective.Local(4)
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()

	err = world.Each(func(g *collective.Group) error {
		data := []float32{1, float32(g.Rank())}
		err := collective.AllReduce(context.Background(), g, data, collective.Sum)
		if g.Rank() == 0 {
			fmt.Println(data)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// [4 6]
	// <nil>
}

// A sharded update: each rank gets the mean of its own slice, changes it, and
// shares it again. In a buffer from Alloc nothing is copied on the way.
func ExampleAlloc() {
	inWorld(2, func(ctx context.Context, g *collective.Group) error {
		data, err := collective.Alloc[float32](g, 3)
		if err != nil {
			return err
		}
		defer collective.Free(g, data)
		copy(data, []float32{1, 2, 3})

		counts := []int{2, 1}
		if err := collective.ReduceScatter(ctx, g, data, counts, collective.Mean); err != nil {
			return err
		}
		data[2*g.Rank()] *= 10
		err = collective.AllGather(ctx, g, data, counts)
		if g.Rank() == 0 {
			fmt.Println(data)
		}
		return err
	})
	// Output: [10 2 30]
}

func ExampleGroup_Split() {
	inWorld(8, func(ctx context.Context, world *collective.Group) error {
		g, err := world.Split(collective.Orthogonal, 2)
		if err != nil {
			return err
		}
		ranks := make([]int32, g.Size())
		ranks[g.Rank()] = int32(world.Rank())
		err = collective.AllGather(ctx, g, ranks, nil)
		if world.Rank() == 1 {
			fmt.Println(ranks)
		}
		return err
	})
	// Output: [1 5]
}

func ExampleGroup_Start() {
	inWorld(3, func(ctx context.Context, g *collective.Group) error {
		mine, got := []int64{int64(g.Rank())}, make([]int64, 1)
		sending := g.Start(func(g *collective.Group) error {
			return collective.Send(ctx, g, mine, (g.Rank()+1)%3)
		})
		if err := collective.Recv(ctx, g, got, (g.Rank()+2)%3); err != nil {
			return err
		}
		if g.Rank() == 0 {
			fmt.Println(got)
		}
		return sending.Wait()
	})
	// Output: [2]
}

func Example_disagreement() {
	inWorld(3, func(ctx context.Context, g *collective.Group) error {
		return collective.AllReduce(ctx, g, make([]float32, 8+g.Rank()/2), collective.Sum)
	})
	// Output: ranks disagree on a collective: ranks 0-1 called allreduce #1 (sum of 8 float32); rank 2 called allreduce #1 (sum of 9 float32)
}

// Two members that would be processes on two hosts, joined by TCP.
func ExampleConnect() {
	var members []collective.Member
	var listeners []net.Listener
	for _, host := range []string{"a", "b"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		listeners = append(listeners, listener)
		members = append(members, collective.Member{Host: host, Ranks: 1, TCPAddr: listener.Addr().String()})
	}
	ctx, secret := context.Background(), []byte(rand.Text())
	var processes sync.WaitGroup
	for index, listener := range listeners {
		processes.Go(func() {
			world, err := collective.Connect(ctx, collective.Config{
				Secret: secret, Members: members, Index: index, Transport: collective.TCP, Listener: listener,
			})
			if err != nil {
				log.Fatal(err)
			}
			defer world.Close()
			data := []int32{int32(index) + 1}
			err = collective.AllReduce(ctx, world.Group(0), data, collective.Sum)
			fmt.Println(data, err)
		})
	}
	processes.Wait()
	// Output:
	// [3] <nil>
	// [3] <nil>
}
