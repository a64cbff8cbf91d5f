package mesh

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

// A trickle gives a few bytes for each read.
type trickle struct {
	io.Reader
	random *rand.Rand
}

func (t trickle) Read(b []byte) (int, error) {
	return t.Reader.Read(b[:1+t.random.IntN(len(b))])
}

func TestSharedBytesOutliveLaterReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stream := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(stream)
	in := pooledReader{from: trickle{bytes.NewReader(stream), random}, size: readAhead}
	type loan struct {
		got, want []byte
		buffer    *buffer
	}
	var loans []loan
	for len(stream) > 3*readAhead {
		n := random.IntN(3 * readAhead >> random.IntN(12))
		var got []byte
		if random.IntN(4) == 0 {
			n, got = bytes.IndexByte(stream, '\n')+1, must.Get(in.line())
		} else {
			got = must.Get(in.take(n))
		}
		loans, stream = append(loans, loan{got, stream[:n], in.buffer.share()}), stream[n:]
		for len(loans) > random.IntN(8) {
			if !bytes.Equal(loans[0].got, loans[0].want) {
				t.Fatalf("%d bytes before the end, a shared piece is wrong", len(stream))
			}
			loans[0].buffer.release()
			loans = loans[1:]
		}
	}
}
