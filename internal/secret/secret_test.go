package secret

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"testing"
)

func TestKeysDependOnSecretAndPurpose(t *testing.T) {
	a, b := New(), New()
	if !bytes.Equal(a.Key("gossip"), Secret(bytes.Clone(a)).Key("gossip")) {
		t.Error("one secret gave two keys")
	}
	if bytes.Equal(a.Key("gossip"), a.Key("tls")) || bytes.Equal(a.Key("gossip"), b.Key("gossip")) {
		t.Error("keys collide")
	}
}

func TestSecretDoesNotPrint(t *testing.T) {
	s := New()
	got := fmt.Sprintf("%s %x %+v", s, s, struct{ S Secret }{s})
	if want := "[secret] [secret] {S:[secret]}"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTLSAdmitsOnlyTheSameSecret(t *testing.T) {
	job := New()
	anonymous := job.TLS()
	anonymous.Certificates = nil
	for name, c := range map[string]struct {
		client *tls.Config
		want   bool
	}{
		"same secret":    {job.TLS(), true},
		"other secret":   {New().TLS(), false},
		"no certificate": {anonymous, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := tls.Listen("tcp", "127.0.0.1:0", job.TLS())
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			go func() {
				if conn, err := tls.Dial("tcp", listener.Addr().String(), c.client); err == nil {
					<-t.Context().Done()
					_ = conn.Close()
				}
			}()
			conn, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if err := conn.(*tls.Conn).HandshakeContext(t.Context()); (err == nil) != c.want {
				t.Errorf("handshake: %v, want success = %v", err, c.want)
			}
		})
	}
}
