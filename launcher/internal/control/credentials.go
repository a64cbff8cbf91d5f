package control

import (
	"bytes"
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
	if s.Encrypt {
		options = append(options, nats.Secure())
	}
	if len(s.NATSCredentials) == 0 {
		return options, nil
	}
	pair, err := nkeys.ParseDecoratedNKey(s.NATSCredentials)
	if err != nil {
		return nil, fmt.Errorf("the NATS credentials hold no nkey seed: %w", err)
	}
	if bytes.Contains(s.NATSCredentials, []byte("USER JWT")) {
		return append(options, nats.UserCredentialBytes(s.NATSCredentials)), nil
	}
	public, err := pair.PublicKey()
	return append(options, nats.Nkey(public, pair.Sign)), err
}
