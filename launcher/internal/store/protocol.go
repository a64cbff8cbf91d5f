package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
)

// A query is a byte from this list, and then the fields that [fields] gives.
const (
	opValidate = iota
	opSet
	opCompareSet
	opGet
	opAdd
	opCheck
	opWait
	opCountKeys
	opDelete
	opAppend
	opMultiGet
	opMultiSet
	opCancelWait
	opPing
	opQueuePush
	opQueuePop
	opQueueLength
	opListKeys
	opBarrier
)

// fields has a letter for each: k is a key and v a value, each after its length in 64 bits; n is a
// number of 64 bits and w one of 32; * repeats the rest as often as a number of 64 bits says.
var fields = [...]string{
	opValidate: "w", opSet: "kv", opCompareSet: "kvv", opGet: "k", opAdd: "kn", opCheck: "*k", opWait: "*k",
	opDelete: "k", opAppend: "kv", opMultiGet: "*k", opMultiSet: "*kv", opPing: "w",
	opQueuePush: "kv", opQueuePop: "k", opQueueLength: "k", opBarrier: "kn",
}

const (
	magic = 0x3C85F7CE
	// joinKey is what each rank adds 1 to when it has connected.
	joinKey = "init/"
	// maxQuery bounds a query's bytes. PyTorch's own store takes values of up to 8 MiB.
	maxQuery = 64 << 20

	ready, notReady           = 0, 1
	stopWaiting, waitCanceled = 0, 1
)

var (
	order        = binary.NativeEndian
	errMalformed = errors.New("not a query")
)

type query struct {
	op     byte
	keys   []string
	values [][]byte
	number int64
}

type client struct {
	conn   net.Conn
	r      *bufio.Reader
	spoken bool
	// shift is 1 for PyTorch before 2.2, which has no opValidate and numbers the others from 0.
	shift byte

	keys   *generation
	joined bool
}

func newClient(conn net.Conn) *client { return &client{conn: conn, r: bufio.NewReader(conn)} }

func (c *client) read() (q query, err error) {
	if !c.spoken {
		first, err := c.r.Peek(5)
		if err != nil {
			return q, err
		}
		if c.spoken = true; first[0] != opValidate || order.Uint32(first[1:]) != magic {
			c.shift = 1
		}
	}
	if q.op, err = c.r.ReadByte(); err != nil {
		return q, err
	}
	if int(q.op)+int(c.shift) >= len(fields) {
		return q, errMalformed
	}
	q.op += c.shift
	return q, q.read(io.LimitReader(c.r, maxQuery), fields[q.op])
}

func (q *query) read(r io.Reader, layout string) error {
	for i, field := range layout {
		var word [8]byte
		size := len(word)
		if field == 'w' {
			size = 4
		}
		if _, err := io.ReadFull(r, word[:size]); err != nil {
			return err
		}
		switch n := int64(order.Uint64(word[:])); field {
		case '*':
			for range n {
				if err := q.read(r, layout[i+1:]); err != nil {
					return err
				}
			}
			return nil
		case 'k', 'v':
			data, err := io.ReadAll(io.LimitReader(r, n))
			if err != nil || int64(len(data)) != n {
				return errMalformed
			}
			if field == 'k' {
				q.keys = append(q.keys, string(data))
			} else {
				q.values = append(q.values, bytes.Clone(data))
			}
		default:
			q.number = n
		}
	}
	return nil
}

func number(n int) []byte { return order.AppendUint64(nil, uint64(n)) }

func sized(value []byte) []byte { return append(number(len(value)), value...) }

// answer returns false for a query that PyTorch's client would not make.
func (g *generation) answer(c *client, q query) (reply []byte, ok bool) {
	switch q.op {
	case opPing:
		reply = number(int(q.number))[:4]
	case opSet, opMultiSet:
		for i, key := range q.keys {
			g.values[key] = q.values[i]
		}
	case opAppend:
		g.values[q.keys[0]] = append(append([]byte{}, g.values[q.keys[0]]...), q.values[0]...)
	case opCompareSet:
		key, expected := q.keys[0], q.values[0]
		if bytes.Equal(g.values[key], expected) {
			g.values[key] = q.values[1]
		}
		if reply = sized(g.values[key]); g.values[key] == nil {
			reply = sized(expected)
		}
	case opGet, opMultiGet:
		for _, key := range q.keys {
			reply = append(reply, sized(g.values[key])...)
		}
	case opAdd:
		sum, ok := g.add(q.keys[0], q.number)
		return number(int(sum)), ok
	case opCountKeys:
		reply = number(len(g.values))
	case opListKeys:
		reply = number(len(g.values))
		for _, key := range slices.Sorted(maps.Keys(g.values)) {
			reply = append(reply, sized([]byte(key))...)
		}
	case opDelete:
		before := len(g.values)
		delete(g.values, q.keys[0])
		reply = number(before - len(g.values))
	case opQueuePush, opQueuePop, opQueueLength:
		reply = g.queue(q)
	default:
		reply = g.await(c, q)
	}
	return reply, true
}

// add keeps the number as decimal text, which is how clients read it.
func (g *generation) add(key string, n int64) (sum int64, ok bool) {
	sum, err := strconv.ParseInt(string(g.values[key]), 10, 64)
	if err != nil && g.values[key] != nil {
		return 0, false
	}
	g.values[key] = strconv.AppendInt(nil, sum+n, 10)
	return sum + n, true
}

func (g *generation) queue(q query) (reply []byte) {
	key := q.keys[0]
	items := g.queues[key]
	switch {
	case q.op == opQueuePush:
		g.queues[key] = append(items, q.values[0])
		return nil
	case q.op == opQueuePop && len(items) > 0:
		g.queues[key] = items[1:]
		return append(number(len(items)), sized(items[0])...)
	}
	return number(len(items))
}

func (g *generation) await(c *client, q query) (reply []byte) {
	switch q.op {
	case opCheck:
		if g.has(q.keys) {
			return []byte{ready}
		}
		return []byte{notReady}
	case opWait:
		g.waiters[c] = func() bool { return g.has(q.keys) }
	case opBarrier:
		g.add(q.keys[0], 1)
		g.waiters[c] = func() bool {
			arrived, _ := strconv.ParseInt(string(g.values[q.keys[0]]), 10, 64)
			return arrived >= q.number
		}
	case opCancelWait:
		delete(g.waiters, c)
		return []byte{waitCanceled}
	}
	return nil
}
