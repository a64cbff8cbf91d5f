package broker

import (
	"encoding/base64"
	"net"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/polaunch/polaunch/internal/fdlimit"
)

// logins admits the holders of the secret, and bounds the connections of all others.
type logins struct {
	user    nkeys.KeyPair
	pending fdlimit.Pending
	done    sync.Map // a pending connection's RemoteAddr, a pointer of its own → func()
}

func (l *logins) await(conn net.Conn) {
	l.done.Store(conn.RemoteAddr(), l.pending.Add(stranger{conn, l}))
}

// Check is the server's hook for a client's login.
func (l *logins) Check(client server.ClientAuthentication) bool {
	signature, err := base64.RawURLEncoding.DecodeString(client.GetOpts().Sig)
	if err != nil || l.user.Verify(client.GetNonce(), signature) != nil {
		return false
	}
	if done, ok := l.done.LoadAndDelete(client.RemoteAddress()); ok {
		done.(func())()
	}
	return true
}

type stranger struct {
	conn   net.Conn
	logins *logins
}

func (s stranger) Close() error {
	s.logins.done.Delete(s.conn.RemoteAddr())
	return s.conn.Close()
}
