package mesh

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

// A TCP connection starts with three messages, in which each end proves that it
// has the key without sending it:
//
//	caller:   its member number, a nonce
//	listener: a nonce, its proof
//	caller:   its proof
//
// A proof covers the prover's role, both member numbers and both nonces, so it
// is of no use in another connection.
const (
	nonceSize    = 16
	greetingSize = 4 + nonceSize
)

var errUnauthenticated = errors.New("it does not belong to this job, or has another secret")

func proof(key []byte, role string, listener int, greeting, nonce []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(binary.LittleEndian.AppendUint32([]byte(role), uint32(listener)))
	mac.Write(greeting)
	mac.Write(nonce)
	return mac.Sum(nil)
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	return nonce
}

// exchange writes a message and reads n bytes.
func exchange(conn net.Conn, message []byte, n int) ([]byte, error) {
	if _, err := conn.Write(message); err != nil {
		return nil, err
	}
	reply := make([]byte, n)
	_, err := io.ReadFull(conn, reply)
	return reply, err
}

// clientHandshake is the caller's side. It sets no deadline, since a member that is
// stopped may go on.
func clientHandshake(conn net.Conn, key []byte, self, listener int) error {
	greeting := append(binary.LittleEndian.AppendUint32(nil, uint32(self)), newNonce()...)
	reply, err := exchange(conn, greeting, nonceSize+sha256.Size)
	if err != nil {
		return err
	}
	nonce := reply[:nonceSize]
	if !hmac.Equal(reply[nonceSize:], proof(key, "listener", listener, greeting, nonce)) {
		return errUnauthenticated
	}
	_, err = conn.Write(proof(key, "caller", listener, greeting, nonce))
	return err
}

// serverHandshake is the listener's side. It returns the caller's member number.
func serverHandshake(conn net.Conn, key []byte, self int) (int, error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return 0, err
	}
	greeting, nonce := make([]byte, greetingSize), newNonce()
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return 0, err
	}
	reply, err := exchange(conn, append(nonce, proof(key, "listener", self, greeting, nonce)...), sha256.Size)
	if err != nil {
		return 0, err
	}
	if !hmac.Equal(reply, proof(key, "caller", self, greeting, nonce)) {
		return 0, errUnauthenticated
	}
	return int(binary.LittleEndian.Uint32(greeting)), conn.SetDeadline(time.Time{})
}
