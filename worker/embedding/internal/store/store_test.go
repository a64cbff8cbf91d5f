package store

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/testenv"
)

func TestStackedCachesBehaveLikeMemory(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		disk, err := NewDisk(dir, 2)
		if err != nil {
			t.Fatal(err)
		}
		defer disk.Close()
		size := rapid.IntRange(1, 6)
		top := NewCache(NewCache(disk, 2, size.Draw(t, "host")), 2, size.Draw(t, "device"))
		want := map[int32][]float32{}
		for i := range 200 {
			slot := rapid.SampledFrom([]int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, BlockRows - 1, BlockRows}).Draw(t, "slot")
			access := rapid.SampledFrom([]Access{Lookup, Modify, Replace}).Draw(t, "access")
			if want[slot] == nil {
				access = Replace
			}
			row, err := top.Row(slot, access)
			if err != nil || access != Replace && !slices.Equal(row, want[slot]) {
				t.Fatalf("slot %d is %v, %v; want %v", slot, row, err, want[slot])
			}
			if access != Lookup {
				row[0], row[1] = float32(slot), float32(i)
				want[slot] = slices.Clone(row)
			}
		}
		for slot := range want {
			got := make([]float32, 2)
			if err := top.Peek(slot, got); err != nil || !slices.Equal(got, want[slot]) {
				t.Fatalf("slot %d is %v, %v; want %v", slot, got, err, want[slot])
			}
		}
	})
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
}

func TestCacheKeepsTheRowsInUse(t *testing.T) {
	c := NewCache(NewMemory(1), 1, 8)
	for cold := range int32(1000) {
		for _, slot := range []int32{0, 1, 2 + cold} {
			if _, err := c.Row(slot, Lookup); err != nil {
				t.Fatal(err)
			}
		}
	}
	if c.Hits < 1900 || c.Hits+c.Misses != 3000 {
		t.Errorf("%d hits and %d misses, want nearly all lookups of the two hot rows to hit", c.Hits, c.Misses)
	}
}

func TestFullDisk(t *testing.T) {
	testenv.Linux(t)
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	disk := &Disk{file: full, rowBytes: 4}
	defer disk.Close()
	c := NewCache(disk, 1, 1)
	err = errors.Join(c.Write(0, []float32{1}), c.Write(1, []float32{1}))
	if !errors.Is(err, syscall.ENOSPC) || fault.KindOf(err) != fault.Permanent || !strings.Contains(err.Error(), "embedding.disk_dir") {
		t.Errorf("got %v", err)
	}
}
