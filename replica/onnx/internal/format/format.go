// Package format decodes the parts of ONNX's protocol buffers that the importer reads. It gives them no meaning.
package format

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Model is a ModelProto.
type Model struct {
	Opset    int64 // of the default domain
	Graph    *Graph
	Metadata map[string]string
}

// Graph is a GraphProto.
type Graph struct {
	Nodes                   []*Node
	Initializers            []*Tensor
	Inputs, Outputs, Values []*ValueInfo
	Metadata                map[string]string
}

// Node is a NodeProto. The Op of another domain than the default starts with that domain and a dot.
type Node struct {
	Name, Op        string
	Inputs, Outputs []string // "" is an optional one that is left out
	Attributes      map[string]*Attribute
	Metadata        map[string]string
}

// Attribute is an AttributeProto. A single number is a list of one.
type Attribute struct {
	Floats []float32
	Ints   []int64
	Text   string
	Tensor *Tensor
	Graph  *Graph
}

// ValueInfo is a ValueInfoProto. An extent that is not fixed is -1, and Shape is nil if even the number of axes is not.
type ValueInfo struct {
	Name     string
	Type     DataType
	Shape    []int64
	Metadata map[string]string
}

// The limits that keep a small file from taking much memory or stack.
const (
	maxFields = 1 << 23
	maxDepth  = 32
)

// decoder keeps the first error, after which it reads nothing.
type decoder struct {
	err           error
	fields, depth int
}

// field is one field of a message. Numbers of any width are in bits.
type field struct {
	number protowire.Number
	kind   protowire.Type
	bits   uint64
	bytes  []byte
}

func (d *decoder) message(data []byte, visit func(f field)) {
	if d.depth++; d.depth > maxDepth && d.err == nil {
		d.err = fmt.Errorf("its messages are nested more than %d deep", maxDepth)
	}
	for len(data) > 0 && d.err == nil {
		var f field
		var n int
		if f.number, f.kind, n = protowire.ConsumeTag(data); n >= 0 {
			data = data[n:]
			n = f.read(data)
		}
		switch d.fields++; {
		case n < 0:
			d.err = errors.New("it is cut short, damaged or of another format")
		case d.fields > maxFields:
			d.err = fmt.Errorf("it has more than %d fields", maxFields)
		default:
			visit(f)
			data = data[n:]
		}
	}
	d.depth--
}

// read consumes a value of the field's wire type, and returns its length, or a negative number.
func (f *field) read(data []byte) (n int) {
	switch f.kind {
	case protowire.VarintType:
		f.bits, n = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		f.bits = uint64(bits)
	case protowire.Fixed64Type:
		f.bits, n = protowire.ConsumeFixed64(data)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(data)
	default:
		n = -1
	}
	return n
}

// numbers visits a repeated field's elements, whether they are packed or not.
func (d *decoder) numbers(f field, kind protowire.Type, visit func(bits uint64)) {
	if f.kind != protowire.BytesType {
		visit(f.bits)
		return
	}
	for data := f.bytes; len(data) > 0 && d.err == nil; {
		element := field{kind: kind}
		n := element.read(data)
		if d.fields++; n < 0 || d.fields > maxFields {
			d.err = errors.New("a list of numbers is damaged or too long")
			return
		}
		visit(element.bits)
		data = data[n:]
	}
}

// entry adds a StringStringEntryProto to a map, which it makes if need be.
func (d *decoder) entry(to *map[string]string, data []byte) {
	var pair [3]string
	d.message(data, func(f field) {
		if f.number <= 2 {
			pair[f.number] = string(f.bytes)
		}
	})
	if *to == nil {
		*to = map[string]string{}
	}
	(*to)[pair[1]] = pair[2]
}

// Decode reads a model. Its tensors are views of data, or else name the files that hold them.
func Decode(data []byte) (*Model, error) {
	d, m := &decoder{}, &Model{}
	d.message(data, func(f field) {
		switch f.number {
		case 7:
			m.Graph = d.graph(f.bytes)
		case 8:
			domain, version := "", int64(0)
			d.message(f.bytes, func(f field) {
				switch f.number {
				case 1:
					domain = string(f.bytes)
				case 2:
					version = int64(f.bits)
				}
			})
			if defaultDomain(domain) {
				m.Opset = version
			}
		case 14:
			d.entry(&m.Metadata, f.bytes)
		}
	})
	if d.err == nil && m.Graph == nil {
		d.err = errors.New("it has no graph")
	}
	return m, d.err
}

func defaultDomain(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (d *decoder) graph(data []byte) *Graph {
	g := &Graph{}
	d.message(data, func(f field) {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f.bytes))
		case 5:
			g.Initializers = append(g.Initializers, d.tensor(f.bytes))
		case 11:
			g.Inputs = append(g.Inputs, d.valueInfo(f.bytes))
		case 12:
			g.Outputs = append(g.Outputs, d.valueInfo(f.bytes))
		case 13:
			g.Values = append(g.Values, d.valueInfo(f.bytes))
		case 16:
			d.entry(&g.Metadata, f.bytes)
		}
	})
	return g
}

func (d *decoder) node(data []byte) *Node {
	n, domain := &Node{}, ""
	d.message(data, func(f field) {
		switch f.number {
		case 1:
			n.Inputs = append(n.Inputs, string(f.bytes))
		case 2:
			n.Outputs = append(n.Outputs, string(f.bytes))
		case 3:
			n.Name = string(f.bytes)
		case 4:
			n.Op = string(f.bytes)
		case 5:
			d.attribute(n, f.bytes)
		case 7:
			domain = string(f.bytes)
		case 9:
			d.entry(&n.Metadata, f.bytes)
		}
	})
	if !defaultDomain(domain) {
		n.Op = domain + "." + n.Op
	}
	return n
}

func (d *decoder) attribute(n *Node, data []byte) {
	a, name := &Attribute{}, ""
	d.message(data, func(f field) {
		switch f.number {
		case 1:
			name = string(f.bytes)
		case 2, 7:
			d.numbers(f, protowire.Fixed32Type, func(bits uint64) { a.Floats = append(a.Floats, math.Float32frombits(uint32(bits))) })
		case 3, 8:
			d.numbers(f, protowire.VarintType, func(bits uint64) { a.Ints = append(a.Ints, int64(bits)) })
		case 4:
			a.Text = string(f.bytes)
		case 5:
			a.Tensor = d.tensor(f.bytes)
		case 6:
			a.Graph = d.graph(f.bytes)
		}
	})
	if n.Attributes == nil {
		n.Attributes = map[string]*Attribute{}
	}
	n.Attributes[name] = a
}

func (d *decoder) valueInfo(data []byte) *ValueInfo {
	v := &ValueInfo{}
	d.message(data, func(f field) {
		switch f.number {
		case 1:
			v.Name = string(f.bytes)
		case 2:
			d.message(f.bytes, func(f field) {
				if f.number == 1 {
					d.tensorType(v, f.bytes)
				}
			})
		case 4:
			d.entry(&v.Metadata, f.bytes)
		}
	})
	return v
}

func (d *decoder) tensorType(v *ValueInfo, data []byte) {
	dimension := func(f field) {
		extent := int64(-1)
		d.message(f.bytes, func(f field) {
			if f.number == 1 {
				extent = max(int64(f.bits), -1)
			}
		})
		v.Shape = append(v.Shape, extent)
	}
	d.message(data, func(f field) {
		switch f.number {
		case 1:
			v.Type = DataType(f.bits)
		case 2:
			v.Shape = []int64{}
			d.message(f.bytes, dimension)
		}
	})
}
