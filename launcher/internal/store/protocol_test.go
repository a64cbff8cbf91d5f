package store

import (
	"bufio"
	"bytes"
	"slices"
	"testing"
)

func FuzzQueries(f *testing.F) {
	key := sized([]byte("k"))
	f.Add(slices.Concat(order.AppendUint32([]byte{opValidate}, magic), []byte{opSet}, key, key, []byte{opWait}, number(1), key, []byte{opAdd}, key, number(1)))
	f.Add(slices.Concat([]byte{opMultiSet - 1}, number(1<<40), key, number(-1)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		c, g := &client{r: bufio.NewReader(bytes.NewReader(stream))}, newGeneration()
		for q, err := c.read(); err == nil; q, err = c.read() {
			if reply, _ := g.answer(c, q); len(reply) > (len(stream)+32)*len(stream) {
				t.Fatalf("%d bytes answer %d", len(reply), len(stream))
			}
		}
	})
}
