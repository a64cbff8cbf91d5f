package report

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/fdlimit"
)

const requestTimeout = 10 * time.Second

// metric is one figure at the time of a scrape.
type metric struct {
	Name    string // after the prefix polaunch_
	Help    string
	Value   float64
	Counter bool // or else a gauge
}

// exporter answers Prometheus's scrapes of /metrics. It asks for no secret, and can only be read.
type exporter struct {
	http *http.Server
	url  string // what to scrape
	done chan struct{}
}

// serveMetrics serves what figures returns, which it calls for each scrape.
func serveMetrics(addr string, figures func() []metric) (*exporter, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fault.Inputf("--metrics-addr %s: %w; give a free address such as 127.0.0.1:9100", addr, err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) { writeMetrics(w, figures()) })
	// No client logs in, so each stays pending until newer ones displace it, and none can use up the trainer's descriptors.
	var clients fdlimit.Pending
	admit := func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			clients.Add(conn)
		}
	}
	s := &exporter{
		http: &http.Server{Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, ConnState: admit},
		url:  "http://" + listener.Addr().String() + "/metrics", done: make(chan struct{}),
	}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(listener) // returns when Close is called
	}()
	return s, nil
}

// Close frees the port.
func (s *exporter) Close() {
	_ = s.http.Close()
	<-s.done
}

// writeMetrics writes Prometheus's text format. Its client library would add a twentieth to every job's start.
func writeMetrics(w http.ResponseWriter, metrics []metric) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, m := range metrics {
		kind := "gauge"
		if m.Counter {
			kind = "counter"
		}
		fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[1]s %[4]v\n", "polaunch_"+m.Name, m.Help, kind, m.Value)
	}
}
