package collective

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/testenv"
)

func used(f *os.File) int64 { return must.Get(f.Stat()).Sys().(*syscall.Stat_t).Blocks * 512 }

func TestBuffersOutliveTheirWorldUntilFreed(t *testing.T) {
	testenv.Linux(t)
	configs := setup{hosts: [][]int{{1, 1}}}.configs(t)
	c, _ := connectAll(t, configs)
	g := c[0].Group(0)
	small, large := must.Get(Alloc[byte](g, 8<<20)), must.Get(Alloc[byte](g, 1<<30)) // which needs a new mapping
	c[0].Close()
	if _, err := Alloc[byte](g, 1); !errors.Is(err, errClosed) {
		t.Errorf("Alloc after Close: %v", err)
	}
	clear(small)
	large[len(large)-1] = 1
	before := used(configs[0].SharedMemory)
	Free(g, small)
	Free(g, large)
	if after := used(configs[0].SharedMemory); before-after < 8<<20 {
		t.Errorf("the file went from %d to %d bytes", before, after)
	}
}

// Each round's barrier keeps a rank from writing what a slower one is still checking.
func TestAllGatherFillsACommonBuffer(t *testing.T) {
	for _, algorithm := range algorithms {
		eachSetup(t, func(t *testing.T, s setup) {
			s.adjust = func(c *Config) { c.Algorithm = algorithm }
			must.Do(t, errors.Join(s.start(t).errors(func(g *Group) error {
				for _, each := range []int{0, 3, 200_000} {
					data := must.Get(AllocCommon[int32](background, g, each*g.Size()))
					for round := range 2 {
						for i := g.Rank() * each; i < (g.Rank()+1)*each; i++ {
							data[i] = int32(i + round)
						}
						if err := AllGather(background, g, data, nil); err != nil {
							return err
						}
						for i, x := range data {
							if x != int32(i+round) {
								return g.world.giveUp(fmt.Errorf("%s: element %d of %d is %d", algorithm, i, len(data), x))
							}
						}
						must.Do(t, g.Barrier(background))
					}
					Free(g, data)
				}
				return nil
			})...))
		})
	}
}

func TestACommonBufferIsOneAndLastsUntilAllFreeIt(t *testing.T) {
	testenv.Linux(t)
	const size = 8 << 20
	configs := setup{hosts: [][]int{{2, 1}}}.configs(t)
	c, _ := connectAll(t, configs)
	groups, buffers := make([]*Group, 3), make([][]byte, 3)
	must.Do(t, errors.Join(c.errors(func(g *Group) (err error) {
		groups[g.Rank()] = g
		buffers[g.Rank()], err = AllocCommon[byte](background, g, size)
		return err
	})...))
	clear(buffers[0])
	buffers[0][size-1] = 7
	before := used(configs[0].SharedMemory)
	for rank, g := range groups {
		if got := buffers[rank][size-1]; got != 7 {
			t.Errorf("after %d ranks have freed the buffer, it holds %d", rank, got)
		}
		Free(g, buffers[rank])
	}
	if after := used(configs[0].SharedMemory); before-after < size {
		t.Errorf("the file went from %d to %d bytes", before, after)
	}
}

func TestCommonBuffersOfDifferentSizesAreRefused(t *testing.T) {
	for rank, err := range setups[2].start(t).errors(func(g *Group) error {
		_, err := AllocCommon[byte](background, g, 10+g.Rank())
		return err
	}) {
		if err == nil || !strings.Contains(err.Error(), "10 to 15 elements") {
			t.Errorf("rank %d got %v", rank, err)
		}
	}
}
