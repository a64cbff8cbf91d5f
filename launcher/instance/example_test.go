package instance_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/launcher/instance"
)

// Each replica contributes its rank. Under polaunch, --num-replicas says how many there are.
func Example() {
	ctx := context.Background()
	in, err := instance.Join(ctx, instance.DefaultReplicas(4))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer in.Close()

	err = in.World().Each(func(g *collective.Group) error {
		sum := []int32{int32(g.Rank())}
		err := collective.AllReduce(ctx, g, sum, collective.Sum)
		if g.Rank() == 0 {
			fmt.Println("the ranks add up to", sum[0])
		}
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: the ranks add up to 6
}

// Under polaunch --max-restarts 3, this loop goes on from a recent step after a crash.
func ExampleInstance_SaveSnapshot() {
	ctx := context.Background()
	in, err := instance.Join(ctx)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer in.Close()

	var step, total int64
	_, err = in.LoadSnapshot(ctx, func(saved int64, shard *io.SectionReader) error {
		step = saved
		return binary.Read(shard, binary.LittleEndian, &total)
	})
	for err == nil && step < 100 {
		step++
		total += step
		in.Progress(step, step)
		if in.SnapshotDue(step) {
			err = in.SaveSnapshot(ctx, step, func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, total) })
		}
	}
	fmt.Println(total, err)
	// Output: 5050 <nil>
}
