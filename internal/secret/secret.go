// Package secret holds a job's secret and derives every credential from it:
// keys for gossip and handshakes, the NATS identity and the TLS certificate.
// Whoever has the secret can compute them all, so nothing else is distributed,
// and the secret itself is never sent to a listener.
//
// It may import the NATS client, never the server.
package secret

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/polaunch/polaunch/internal/must"
)

// Secret is the one thing that all of a job's processes know and strangers do
// not. It prints as "[secret]", but marshals to JSON in full.
type Secret []byte

// New returns a random secret.
func New() Secret {
	s := make(Secret, sha256.Size)
	rand.Read(s)
	return s
}

// Format keeps the secret out of messages, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, "[secret]")
}

// Key derives 32 bytes that tell nothing of the secret or of another purpose's key.
func (s Secret) Key(purpose string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte("polaunch " + purpose))
	return mac.Sum(nil)
}

// NATSOption makes a NATS client prove that it has the secret, by signing the
// server's challenge.
func (s Secret) NATSOption() nats.Option {
	return func(o *nats.Options) error { // the key costs a millisecond, and most instances never connect
		pair := s.nkey()
		return nats.Nkey(must.Get(pair.PublicKey()), pair.Sign)(o)
	}
}

// NATSUser returns the public key whose signature a server must admit.
func (s Secret) NATSUser() nkeys.KeyPair {
	return must.Get(nkeys.FromPublicKey(must.Get(s.nkey().PublicKey())))
}

// nkey, like all that derives from a 32-byte key, fails for no value of it.
func (s Secret) nkey() nkeys.KeyPair {
	return must.Get(nkeys.FromRawSeed(nkeys.PrefixByteUser, s.Key("nats")))
}
