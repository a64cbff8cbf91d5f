package broker

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/polaunch/polaunch/internal/fdlimit"
	"github.com/polaunch/polaunch/internal/must"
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

func TestStrangersDisplaceOnlyStrangers(t *testing.T) {
	var limit syscall.Rlimit
	must.Do(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must.Do(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: limit.Max}))
	defer func() { must.Do(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	for _, encrypt := range []bool{false, true} {
		job := secret.New()
		b := start(t, Options{Secret: job, TLS: encrypt})
		options := []nats.Option{job.NATSOption(), nats.NoReconnect(), nats.Timeout(time.Minute)}
		if encrypt {
			options = append(options, nats.Secure(job.TLS()))
		}
		member := must.Get(nats.Connect(b.URL(), options...))
		defer member.Close()
		var strangers []net.Conn
		for range fdlimit.Share() + 1 {
			conn := must.Get(net.Dial("tcp", b.Addr().String()))
			defer conn.Close()
			strangers = append(strangers, conn)
		}
		must.Do(t, strangers[0].SetReadDeadline(time.Now().Add(handshakeTimeout/2)))
		if _, err := io.ReadAll(strangers[0]); err != nil {
			t.Errorf("TLS %v: the oldest stranger is still connected: %v", encrypt, err)
		}
		if err := member.Flush(); err != nil {
			t.Errorf("TLS %v: the member was displaced: %v", encrypt, err)
		}
	}
}

func TestAClientThatSkipsTheLoginGetsNoAnswer(t *testing.T) {
	conn := must.Get(net.Dial("tcp", start(t, Options{Secret: secret.New()}).Addr().String()))
	defer conn.Close()
	must.Get(io.WriteString(conn, "SUB > 1\r\nPING\r\n"))
	must.Do(t, conn.SetReadDeadline(time.Now().Add(handshakeTimeout/2)))
	if said, _ := io.ReadAll(conn); strings.Contains(string(said), "PONG") || !strings.Contains(string(said), "Authorization Violation") {
		t.Errorf("the server said %q", said)
	}
}
