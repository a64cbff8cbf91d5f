package keyed

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"io"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/embedding"
	"github.com/polaunch/polaunch/worker/internal/data"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// source is everything that decides a keyBlob.
type source struct {
	Path    string
	Columns []string
	Time    string
}

// keyBlob is a view of int64 words, stored in the order of these fields and followed by
// the number of samples. A sample's words lie together, so it costs about one cache miss.
type keyBlob struct {
	source
	records []int64 // for each sample its time, if any, then for each column a count and that many keys
	starts  []int64 // of each sample in records
	most    []int64 // keys in a bag, for each column
	hash    uint64
}

func loadKeys(src source, share data.Share) (*keyBlob, error) {
	blob, err := share.Blob(src, src.decode)
	if err != nil {
		return nil, err
	}
	words := safetensors.View[int64](blob)
	pop := func(n int) []int64 {
		tail := words[len(words)-n:]
		words = words[:len(words)-n]
		return tail
	}
	samples, k := int(pop(1)[0]), &keyBlob{source: src}
	k.hash, k.most, k.starts = uint64(pop(1)[0]), pop(len(src.Columns)), pop(samples)
	k.records = words
	return k, nil
}

func (k *keyBlob) fill(b *embedding.Batch, samples []int) {
	reset(b, len(k.Columns))
	// Each record's first word is read in a loop of its own, where the cache misses overlap.
	for _, sample := range samples {
		b.Times = append(b.Times, k.records[k.starts[sample]])
	}
	timeWords := int64(1)
	if k.Time == "" {
		b.Times, timeWords = b.Times[:0], 0
	}
	for _, sample := range samples {
		record := k.records[k.starts[sample]+timeWords:]
		for i := range b.Columns {
			bags, end := &b.Columns[i], 1+record[0]
			for at := int64(1); at < end; at++ { // too few to repay a call to copy
				bags.Keys = append(bags.Keys, record[at])
			}
			bags.Offsets, record = append(bags.Offsets, len(bags.Keys)), record[end:]
		}
	}
}

func (src source) decode(w io.Writer) error {
	rows, err := src.open()
	if err != nil {
		return err
	}
	defer rows.Close()
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), 256<<10)
	var record, starts []int64
	for written := 0; rows.Next(); written += len(record) {
		if record, err = rows.appendRecord(record[:0]); err != nil {
			return err
		}
		starts = append(starts, int64(written))
		_, _ = out.Write(safetensors.Bytes(record)) // Flush returns the error
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	tail := append(append(starts, rows.most...), int64(binary.BigEndian.Uint64(sum.Sum(nil))), int64(len(starts)))
	_, err = w.Write(safetensors.Bytes(tail))
	return err
}

// rows reads a source's columns.
type rows struct {
	*csvfile.Reader
	timed   bool
	time    int
	columns []int
	most    []int64
}

func (src source) open() (*rows, error) {
	file, err := input.Open(src.Path)
	if err != nil {
		return nil, err
	}
	reader, err := csvfile.New(file, csvfile.Options{Names: src.Columns, Plain: true})
	if err != nil {
		file.Close()
		return nil, err
	}
	r := &rows{Reader: reader, timed: src.Time != "", most: make([]int64, len(src.Columns))}
	if !r.HasHeader() {
		err = fault.Inputf("%s needs a header that names its columns", src.Path)
	} else if r.columns, err = data.FindColumns(r.Reader, src.Columns); err == nil && r.timed {
		r.time, err = r.Column(src.Time)
	}
	if err != nil {
		r.Close()
	}
	return r, err
}

func (r *rows) appendRecord(record []int64) (_ []int64, err error) {
	if r.timed {
		seconds, err := parseTime(r.Reader, r.time)
		if err != nil {
			return nil, err
		}
		record = append(record, seconds)
	}
	for i, column := range r.columns {
		at := len(record)
		if record, err = appendKeys(append(record, 0), r.Reader, column); err != nil {
			return nil, err
		}
		record[at] = int64(len(record) - at - 1)
		r.most[i] = max(r.most[i], record[at])
	}
	return record, nil
}
