package control

import "github.com/polaunch/polaunch/launcher/internal/wire"

// WithoutBulk implements [wire.Bulky].
func (f From) WithoutBulk() (rest any, bulk []byte) {
	f.Body, bulk = wire.WithoutBulk(f.Body)
	return f, bulk
}

// WithBulk implements [wire.Bulky].
func (f From) WithBulk(bulk []byte) any {
	f.Body = wire.WithBulk(f.Body, bulk)
	return f
}

// WithoutBulk implements [wire.Bulky].
func (p Put) WithoutBulk() (rest any, bulk []byte) { return p.WithBulk(nil), p.Data }

// WithBulk implements [wire.Bulky].
func (p Put) WithBulk(bulk []byte) any {
	p.Data = bulk
	return p
}
