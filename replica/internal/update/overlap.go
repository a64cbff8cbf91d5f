package update

import (
	"context"
	"errors"
	"sync"
)

// overlap reduces buckets on a goroutine of its own, each as soon as its
// tensors are complete and the buckets before it are done.
type overlap struct {
	plan      *Plan
	bucketsOf [][]int // by tensor
	queue     chan int
	done      chan error // one result for each step
	stop      context.CancelCauseFunc
	running   sync.WaitGroup

	mu        sync.Mutex
	missing   []int // tensors that each bucket still waits for
	queued    int
	abandoned bool
}

func startOverlap(ctx context.Context, p *Plan, reduce func(context.Context, int) error) *overlap {
	o := &overlap{
		plan: p, bucketsOf: make([][]int, len(p.tensors)), missing: make([]int, len(p.buckets)),
		queue: make(chan int, len(p.buckets)), done: make(chan error, 1),
	}
	for b, bucket := range p.buckets {
		for _, t := range bucket.tensors {
			o.bucketsOf[t] = append(o.bucketsOf[t], b)
		}
	}
	ctx, o.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	o.running.Go(func() {
		var err error
		for b := range o.queue {
			if err == nil {
				err = reduce(ctx, b)
			}
			if b == len(p.buckets)-1 {
				o.done <- err
			}
		}
	})
	return o
}

func (o *overlap) begin() {
	if o.queued > 0 {
		o.abandoned = true
		return
	}
	for b, bucket := range o.plan.buckets {
		o.missing[b] = len(bucket.tensors)
	}
}

func (o *overlap) ready(tensor int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, b := range o.bucketsOf[tensor] {
		o.missing[b]--
	}
	// The last bucket waits for the end of the pass, which may still read common weights.
	for ; !o.abandoned && o.queued < len(o.missing)-1 && o.missing[o.queued] == 0; o.queued++ {
		o.queue <- o.queued
	}
}

func (o *overlap) finish(ctx context.Context) error {
	if o.abandoned {
		return errors.New("an earlier step stopped while its gradients were being reduced; attach the executable again")
	}
	for ; o.queued < len(o.missing); o.queued++ {
		o.queue <- o.queued
	}
	o.queued = 0
	select {
	case err := <-o.done:
		return err
	case <-ctx.Done():
		o.stop(context.Cause(ctx))
		return <-o.done
	}
}

func (o *overlap) close() {
	o.stop(errors.New("the executable was detached"))
	close(o.queue)
	o.running.Wait()
}
