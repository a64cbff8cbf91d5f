package collective

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
)

func TestTaggedMessagesMatchByTagAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const tags, each = 66, 2 // more tags than an inbox has slots
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			next, previous := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
			var sends []*Pending
			for i := range tags * each {
				sends = append(sends, StartSend(background, g, []int32{int32(g.Rank()), int32(i)}, next, i%tags))
			}
			if err := g.Barrier(background); err != nil {
				return err
			}
			for tag := tags - 1; tag >= 0; tag-- {
				for i := tag; i < tags*each; i += tags {
					got := make([]int32, 2)
					if from, err := StartRecv(background, g, got, previous, tag).Wait(); err != nil || from != previous || !slices.Equal(got, []int32{int32(from), int32(i)}) {
						return fmt.Errorf("message %d: got %v from %d, %w", i, got, from, err)
					}
				}
			}
			for _, send := range sends {
				if err := send.Wait(); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestAnySourceTakesEachSendersMessageOnce(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			const root, length = 2, 20_000
			for tag := range 4 {
				if g.Rank() != root {
					if err := StartSend(background, g, slices.Repeat([]int64{int64(g.Rank())}, length), root, tag).Wait(); err != nil {
						return err
					}
					continue
				}
				seen, got := map[int]bool{root: true}, make([]int64, length)
				for len(seen) < g.Size() {
					from, err := StartRecv(background, g, got, AnySource, tag).Wait()
					if err != nil || seen[from] || got[length-1] != int64(from) {
						return fmt.Errorf("got %d from %d, %w", got[length-1], from, err)
					}
					seen[from] = true
				}
			}
			if n := len(g.channels); g.Rank() != root && n != 1 {
				return fmt.Errorf("one message at a time took %d channels", n)
			}
			return nil
		})
	})
}

func TestATaggedReceiveNamesWhatWentWrong(t *testing.T) {
	t.Parallel()
	type problem struct {
		sender operation
		kind   fault.Kind
		want   string
	}
	for name, p := range map[string]problem{
		"late": {func(*Group) error { return nil }, fault.Peer, "(2 byte, tag 7) timed out after 300ms: rank 1 on"},
		"left": {func(g *Group) error { return g.world.Close() }, fault.Peer, "(2 byte, tag 7) lost rank 1 on"},
		"length": {
			func(g *Group) error { return StartSend(background, g, make([]byte, 3), 0, 7).Wait() },
			fault.Permanent, "called send/recv #1 (3 byte)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pairs := []setup{{transport: Auto, hosts: [][]int{{1, 1}}}, {transport: Auto, hosts: [][]int{{1}, {1}}}, {transport: TCP, hosts: [][]int{{1}, {1}}}}
			together(t, pairs, func(t *testing.T, s setup) {
				errs := s.start(t).errors(func(g *Group) error {
					if g.Rank() == 1 {
						return p.sender(g)
					}
					if name == "late" {
						g.SetOpTimeout(300 * time.Millisecond)
					}
					_, err := StartRecv(background, g, make([]byte, 2), AnySource, 7).Wait()
					return err
				})
				wantError(t, errs[0], p.kind, p.want)
			})
		})
	}
}

func TestClosingAGroupCancelsItsReceivesAndNothingElse(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		s.start(t).each(t, func(g *Group) error {
			sub, _ := g.Split(All, 0)
			r := StartRecv(background, sub, make([]byte, 1), AnySource, 0)
			if err := sub.Close(); err != nil {
				return err
			}
			if _, err := r.Wait(); !errors.Is(err, errGroupClosed) {
				return fmt.Errorf("the receive ended with %w", err)
			}
			return g.Barrier(background)
		})
	})
}
