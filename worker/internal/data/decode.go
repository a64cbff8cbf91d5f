package data

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/plural"
	"github.com/polaunch/polaunch/internal/safetensors"
	"github.com/polaunch/polaunch/worker/internal/data/csvfile"
)

// decode writes the source's blob. It holds one sample and the labels in memory, never the features.
func (src source) decode(w io.Writer) error {
	out := &blobWriter{w: bufio.NewWriterSize(w, 256<<10), sum: sha256.New()}
	decode := src.decodeTable
	if src.Context > 0 {
		decode = src.decodeTokens
	}
	about, err := decode(out)
	if err != nil {
		return err
	}
	about.Schema.Format, about.Schema.Module = schemaFormat, src.Module != nil
	return out.finish(about)
}

func (src source) decodeTable(out *blobWriter) (about description, err error) {
	t, err := src.open()
	if err != nil {
		return about, err
	}
	defer t.Close()
	if src.Schema == nil {
		if about.Schema, about.Notes, err = src.learn(); err != nil {
			return about, err
		}
		src.Schema = &about.Schema
	}
	about.Schema = *src.Schema
	columns := about.Schema.Inputs()
	at, label, err := src.match(t, columns)
	if err = cmp.Or(src.checkShape(t), err); err != nil {
		return about, err
	}
	a, isArray := t.(*arrayTable)
	about.Bytes, about.ID = isArray && a.isPixels() && about.Schema.Pixels, findID(t, columns, at, label)
	features, labels := newEncoder(about.Schema, columns, at), &labelColumn{labelEncoder: newLabelEncoder(about.Schema), at: label}
	check := src.Module.rowCheck(about.Schema, t, at)
	for t.Next() {
		keep, err := labels.add(t, src)
		var row []float32
		switch {
		case err != nil || !keep:
		case about.Bytes:
			out.write(a.x.Bytes())
		default:
			if row, err = features.encode(t); err == nil {
				err = check(row)
			}
			out.write(safetensors.Bytes(row))
		}
		if err != nil {
			return about, err
		} else if keep {
			about.Samples++
		}
	}
	if err := t.Err(); err != nil {
		return about, err
	}
	if csv, ok := t.(*csvfile.Reader); ok {
		if about.EmptyLine = csv.EmptyLine(); csv.Doubt() != nil && src.Role == training {
			about.Notes = append(about.Notes, csv.Doubt().Error())
		}
	}
	if features.gap != nil {
		about.Notes = append(about.Notes, features.gap.Error())
	}
	out.write(make([]byte, -out.size&3))
	err = labels.finish(&about, src)
	out.write(safetensors.Bytes(labels.values))
	return about, err
}

// labelColumn collects a table's labels, and counts the rows that have none that the model could give.
type labelColumn struct {
	*labelEncoder
	at               int
	values           []uint32
	missing, unknown int
	firstMissing     error
	firstUnknown     error
}

// add takes the current row's label, and says whether the row is a sample. Inference predicts every row.
func (l *labelColumn) add(t table, src source) (keep bool, err error) {
	if l.at == noColumn {
		return true, nil
	}
	bits, state, err := l.encode(t, l.at)
	switch state {
	case noLabel:
		if l.missing++; l.missing == 1 {
			l.firstMissing = t.Errorf(l.at, "the label is missing")
			if text := t.Cell(l.at); text != "" && !l.schema.Regression {
				l.firstMissing = t.Errorf(l.at, "the label %s stands for a missing one (if it is a class, rename it)", csvfile.Quote(text))
			}
		}
		if src.Role != inference && l.schema.Chosen { // The recommender reads the keys of every row.
			return false, fmt.Errorf("%w; fill it in or remove the row", l.firstMissing)
		} else if src.Role != inference {
			return false, err
		}
	case unknownClass:
		if l.unknown++; l.unknown == 1 {
			l.firstUnknown = t.Errorf(l.at, "the label %s is not among the model's classes, such as %s", csvfile.Quote(t.Cell(l.at)), csvfile.Quote(l.schema.Classes[0]))
		}
		if src.Role == training || l.schema.Chosen {
			return false, l.firstUnknown
		}
	}
	l.values = append(l.values, bits)
	return true, err
}

func (l *labelColumn) finish(about *description, src source) error {
	known := len(l.values) - l.unknown
	if src.Role == inference {
		known -= l.missing
	} else if known == 0 {
		return cmp.Or(l.firstUnknown, fault.Inputf("%s: no row has a label", src.Path))
	}
	if about.Labelled = known > 0; !about.Labelled {
		l.values = nil
	}
	if l.missing > 0 && about.Labelled {
		fate := map[bool]string{false: "leaving out", true: "not scoring"}[src.Role == inference]
		about.Notes = append(about.Notes, fmt.Sprintf("%v; %s %s without one", l.firstMissing, fate, plural.Count(l.missing, "row")))
	}
	if l.unknown > 0 {
		about.Notes = append(about.Notes, fmt.Sprintf("%v; %s with such a label can only be predicted wrongly", l.firstUnknown, plural.Count(l.unknown, "row")))
	}
	if src.Role == training {
		for i := range l.totals {
			l.totals[i] /= float64(known)
		}
		about.Schema.Baseline = l.totals
	}
	return nil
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
