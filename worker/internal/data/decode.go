package data

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"math"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// decode writes the source's blob. It holds one sample and the labels in memory, never the features.
func (src source) decode(w io.Writer) error {
	out := &blobWriter{w: bufio.NewWriterSize(w, 256<<10), sum: sha256.New()}
	decode := src.decodeTable
	if src.Schema.Context > 0 {
		decode = src.decodeText
	}
	about, err := decode(out)
	if err != nil {
		return err
	}
	about.Schema.Format = schemaFormat
	return out.finish(about)
}

func (src source) decodeText(out *blobWriter) (description, error) {
	file, err := openFile(src.Path)
	if err != nil {
		return description{}, err
	}
	defer file.Close()
	if _, err := io.Copy(out, file); err != nil {
		return description{}, input.ReadError(src.Path, err)
	}
	context := src.Schema.Context
	if out.size <= context {
		return description{}, fault.Inputf("%s has %d bytes, and one sample with a context of %d needs %d", src.Path, out.size, context, context+1)
	}
	return description{Schema: Schema{Context: context}, Samples: (out.size - 1) / context, Labelled: true, Bytes: true}, nil
}

func (src source) decodeTable(out *blobWriter) (description, error) {
	t, shape, err := openTable(src)
	if err != nil {
		return description{}, err
	}
	defer t.close()
	schema, err := src.schemaFor(shape)
	if err != nil {
		return description{}, err
	}
	about := description{Labelled: shape.labelled, Bytes: shape.pixels && schema.Pixels}
	labels := newLabels(schema)
	features, row := make([]float64, shape.features), make([]float32, shape.features)
	for ; t.next(); about.Samples++ {
		if about.Bytes {
			out.write(t.pixels())
		} else {
			err = t.features(features)
			schema.normalize(row, features)
			out.write(safetensors.Bytes(row))
		}
		if err == nil && shape.labelled {
			err = labels.add(t)
		}
		if err != nil {
			return description{}, err
		}
	}
	if err := t.err(); err != nil {
		return description{}, err
	}
	if csv, ok := t.(*csvTable); ok {
		about.EmptyLine = csv.EmptyLine()
	}
	if src.Role == training && !schema.Regression {
		if schema.Classes, err = labels.number(src.Path); err != nil {
			return description{}, err
		}
	}
	out.write(make([]byte, -out.size&3))
	out.write(safetensors.Bytes(labels.values))
	about.Schema = schema
	return about, nil
}

// schemaFor returns the schema that a table is decoded to, less a training set's classes.
func (src source) schemaFor(shape tableShape) (Schema, error) {
	if src.Role != training {
		if shape.features != src.Schema.Features {
			return Schema{}, fault.Inputf("%s has %d features in a sample, and the training data has %d", src.Path, shape.features, src.Schema.Features)
		}
		return src.Schema, nil
	}
	if shape.features == 0 && !src.Schema.Chosen {
		return Schema{}, fault.Inputf("%s has a single column, but needs features and a label; separate columns with commas, semicolons or tabs", src.Path)
	}
	schema := Schema{
		Features: shape.features, Pixels: shape.pixels, Regression: src.Schema.Regression,
		Columns: shape.columns, Label: shape.label, LabelAt: shape.labelAt, Chosen: src.Schema.Chosen,
	}
	var err error
	if src.Standardize && !shape.pixels && shape.features > 0 {
		schema.Mean, schema.Deviation, err = src.moments()
	}
	return schema, err
}

// moments reads the source once for each feature's mean and population deviation, by
// Welford's method, which gives exactly 0 for a constant column.
func (src source) moments() (mean, deviation []float64, err error) {
	t, shape, err := openTable(src)
	if err != nil {
		return nil, nil, err
	}
	defer t.close()
	mean, squares := make([]float64, shape.features), make([]float64, shape.features)
	features := make([]float64, shape.features)
	var n float64
	for t.next() {
		if err := t.features(features); err != nil {
			return nil, nil, err
		}
		n++
		for i, x := range features {
			delta := x - mean[i]
			mean[i] += delta / n
			squares[i] += float64(delta * (x - mean[i])) // the conversion forbids a fused multiply-add, so all CPUs agree
		}
	}
	for i := range squares {
		squares[i] = math.Sqrt(squares[i] / n)
	}
	return mean, squares, t.err()
}

// blobWriter hashes what it writes. A failed write is reported by finish, and so
// is never mistaken for a fault of the user's file.
type blobWriter struct {
	w    *bufio.Writer
	sum  hash.Hash
	size int
}

func (b *blobWriter) write(p []byte) {
	b.sum.Write(p)
	_, _ = b.w.Write(p) // the error stays in the buffer
	b.size += len(p)
}

func (b *blobWriter) Write(p []byte) (int, error) {
	b.write(p)
	return len(p), nil
}

func (b *blobWriter) finish(about description) error {
	about.Fingerprint = hex.EncodeToString(b.sum.Sum(nil)[:8])
	text, err := json.Marshal(about)
	if err != nil {
		return err
	}
	b.write(binary.LittleEndian.AppendUint32(text, uint32(len(text))))
	return b.w.Flush()
}
