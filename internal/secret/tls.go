package secret

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"time"

	"github.com/polaunch/polaunch/internal/must"
)

const serverName = "polaunch"

// TLS returns a configuration, for clients and servers alike, under which each
// end accepts only a peer with the same secret.
//
// Ed25519 signs deterministically, so every process builds the same certificate.
// It is valid at all times, because the hosts' clocks may disagree and the key
// dies with the job.
func (s Secret) TLS() *tls.Config {
	key := ed25519.NewKeyFromSeed(s.Key("tls"))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{serverName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	trusted := x509.NewCertPool()
	trusted.AddCert(must.Get(x509.ParseCertificate(der)))
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		ServerName:   serverName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}
