package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestBenchReportsEachSizeAndItsTransport(t *testing.T) {
	for transport, flags := range map[string][]string{
		"shm":  {"-n", "2", "--num-replicas", "4"},
		"nats": {"-n", "2", "--transport", "nats"},
		"tcp":  {"-n", "2", "-H", "127.0.0.2,127.0.0.3", "--transport", "tcp", "--encrypt"},
	} {
		t.Run(transport, func(t *testing.T) {
			j := run(t, append(flags, "--algo", "NHR", "bench", "allreduce", "--sizes", "65KiB,100000", "--json")...)
			lines := json.NewDecoder(strings.NewReader(j.stdout.String()))
			for _, bytes := range []float64{65 << 10, 100_000} {
				var got map[string]any
				if err := lines.Decode(&got); err != nil {
					t.Fatal(err)
				}
				micros, _ := got["median_us"].(float64)
				rate, _ := got["bus_gbps"].(float64)
				if got["bytes"] != bytes || got["algorithm"] != "NHR" || got["transport"] != transport || micros <= 0 || rate <= 0 {
					t.Errorf("got %v", got)
				}
			}
		})
	}
}
