package control

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// Credentials open the agents' NATS servers.
func (s Settings) Credentials() wire.Credentials {
	return wire.Credentials{Secret: s.Secret, TLS: s.Encrypt}
}

// ClusterOptions returns what a client of the user's own NATS cluster needs
// besides its URL. The credentials are a JWT with its seed, or a seed alone.
func (s Settings) ClusterOptions() ([]nats.Option, error) {
	options := []nats.Option{nats.Name("polaunch " + s.Job)}
	if s.NATSEncrypt {
		config, err := s.clusterTLS()
		if err != nil {
			return nil, err
		}
		options = append(options, nats.Secure(config))
	}
	if len(s.NATSCredentials) == 0 {
		return options, nil
	}
	pair, err := nkeys.ParseDecoratedNKey(s.NATSCredentials)
	if err != nil {
		return nil, fmt.Errorf("--nats-creds: the file holds no nkey seed: %w", err)
	}
	if bytes.Contains(s.NATSCredentials, []byte("USER JWT")) {
		return append(options, nats.UserCredentialBytes(s.NATSCredentials)), nil
	}
	public, err := pair.PublicKey()
	return append(options, nats.Nkey(public, pair.Sign)), err
}

func (s Settings) clusterTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.NATSCA != nil {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(s.NATSCA) {
			return nil, errors.New("--nats-ca: the file holds no certificate in PEM form")
		}
	}
	if s.NATSCert != nil || s.NATSKey != nil {
		pair, err := tls.X509KeyPair(s.NATSCert, s.NATSKey)
		if err != nil {
			return nil, fmt.Errorf("--nats-cert and --nats-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
