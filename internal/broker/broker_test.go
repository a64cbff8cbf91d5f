package broker

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/secret"
)

func start(t *testing.T, o Options) *Broker {
	t.Helper()
	b, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

func TestAdmitsOnlyTheSecret(t *testing.T) {
	job := secret.New()
	plain, encrypted := start(t, Options{Secret: job}), start(t, Options{Secret: job, TLS: true})
	for _, c := range []struct {
		name    string
		broker  *Broker
		options []nats.Option
		want    bool
	}{
		{"the secret", plain, []nats.Option{job.NATSOption()}, true},
		{"another secret", plain, []nats.Option{secret.New().NATSOption()}, false},
		{"no secret", plain, nil, false},
		{"TLS", encrypted, []nats.Option{job.NATSOption(), nats.Secure(job.TLS())}, true},
		{"TLS without the certificate", encrypted, []nats.Option{job.NATSOption()}, false},
	} {
		conn, err := nats.Connect(c.broker.URL(), append(c.options, nats.Timeout(time.Minute))...)
		if (err == nil) != c.want {
			t.Errorf("%s: %v, want success = %v", c.name, err, c.want)
		}
		if err == nil {
			conn.Close()
		}
	}
}

func TestListensOnLoopbackByDefault(t *testing.T) {
	if addr := start(t, Options{Secret: secret.New()}).Addr(); !addr.IP.IsLoopback() {
		t.Errorf("listens on %v", addr)
	}
}

func TestBusyPortIsNamed(t *testing.T) {
	addr := start(t, Options{Secret: secret.New()}).Addr()
	_, err := Start(Options{Secret: secret.New(), Port: addr.Port})
	if err == nil || !strings.Contains(err.Error(), addr.String()) || !strings.Contains(err.Error(), "in use") {
		t.Errorf("got %v", err)
	}
}
