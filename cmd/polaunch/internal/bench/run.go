package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/polaunch/polaunch/collective"
	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/instance"
)

// A result is one line of output. The JSON names are a promise to scripts.
type result struct {
	Bytes        int     `json:"bytes"`
	MedianMicros float64 `json:"median_us"`
	BusRate      float64 `json:"bus_gbps"` // gigabytes a second
	Algorithm    string  `json:"algorithm"`
	Transport    string  `json:"transport"`
}

// rate returns the buffer's size over the time, in gigabytes a second.
func (r result) rate() float64 { return float64(r.Bytes) / r.MedianMicros / 1e3 }

// Run is one instance of the benchmark. Rank 0 writes the results.
func Run(ctx context.Context, stdout io.Writer) error {
	in, err := instance.Join(ctx)
	if err != nil {
		return err
	}
	defer in.Close()
	var o Options
	if err := json.Unmarshal(in.Payload(), &o); err != nil {
		return fmt.Errorf("bench: read the launcher's options: %w", err)
	}
	transport := transportName(in.Transport(), in.Count(), in.Hosts())
	return in.World().Each(func(g *collective.Group) error { return o.run(ctx, g, transport, stdout) })
}

// transportName names the slowest way that data takes. Under auto, long messages may take a faster one.
func transportName(t collective.Transport, instances, hosts int) string {
	switch {
	case instances == 1 || hosts == 1 && t != collective.NATS:
		return "shm"
	case t == collective.TCP:
		return "tcp"
	}
	return "nats"
}

func (o Options) run(ctx context.Context, g *collective.Group, transport string, out io.Writer) error {
	if o.Collective == "sendrecv" && g.Size() == 1 {
		return fault.Inputf("bench sendrecv needs at least two ranks; give -n 2")
	}
	if g.Rank() > 0 {
		out = io.Discard
	}
	if !o.JSON {
		o.writeHeading(out, g.Size(), transport)
	}
	for _, size := range o.Sizes {
		r, err := o.measure(ctx, g, size)
		if err != nil {
			return err
		}
		r.Transport = transport
		if err := o.write(out, r); err != nil {
			return err
		}
	}
	return nil
}

func (o Options) writeHeading(out io.Writer, ranks int, transport string) {
	buffers := "shared"
	if o.Private {
		buffers = "private"
	}
	fmt.Fprintf(out, "# %s of float32, ranks: %d, transport: %s, buffers: %s; each result is checked first\n", o.Collective, ranks, transport, buffers)
	fmt.Fprintf(out, "#%11s %12s %12s %13s %13s  %s\n", "size (B)", "elements", "time (us)", "algbw (GB/s)", "busbw (GB/s)", "algorithm")
}

func (o Options) write(out io.Writer, r result) error {
	if o.JSON {
		r.MedianMicros, r.BusRate = math.Round(r.MedianMicros*1e3)/1e3, math.Round(r.BusRate*1e6)/1e6
		return json.NewEncoder(out).Encode(r)
	}
	_, err := fmt.Fprintf(out, "%12d %12d %12.2f %13.3f %13.3f  %s\n", r.Bytes, r.Bytes/elementSize, r.MedianMicros, r.rate(), r.BusRate, r.Algorithm)
	return err
}
