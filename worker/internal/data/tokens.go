package data

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/array"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

const (
	byteVocabulary = 256
	// MaxVocabulary is the most different tokens of a language model.
	MaxVocabulary = 1 << 20
)

// tokenWidths are the values of Spec.Tokens, and the bytes of a token.
var tokenWidths = map[string]int{"bytes": 1, "uint16": 2, "uint32": 4}

// decodeTokens writes a text's bytes as they are, and token ids as 4 bytes each.
func (src source) decodeTokens(out *blobWriter) (about description, err error) {
	file, err := src.openFile()
	if err != nil {
		return about, err
	}
	defer file.Close()
	s := &about.Schema
	s.Context, s.Vocabulary = src.Context, byteVocabulary
	next, width, err := src.openTokens(file)
	if err != nil {
		return about, err
	}
	if s.TokenIDs = next != nil; src.Schema != nil && s.TokenIDs != src.Schema.TokenIDs {
		names := map[bool]string{false: "text", true: "token ids"}
		return about, fault.Inputf("%s holds %s, and the model is trained on %s", src.Path, names[s.TokenIDs], names[!s.TokenIDs])
	}
	if s.TokenIDs {
		s.Vocabulary, err = src.copyTokens(out, next)
	} else if _, err = io.Copy(out, file); err != nil {
		err = input.ReadError(src.Path, err)
	}
	tokens := out.size
	if s.TokenIDs {
		tokens /= 4
	}
	if err == nil && tokens <= s.Context {
		err = fault.Inputf("%s has %d tokens, and one sample with a context of %d needs %d", src.Path, tokens, s.Context, s.Context+1)
	}
	about.Samples, about.Labelled, about.Bytes = (tokens-1)/s.Context, true, !s.TokenIDs
	if src.Module != nil && width == s.Context+1 {
		about.Samples, about.Rows = tokens/width, true
	}
	return about, err
}

func (src source) copyTokens(out *blobWriter, next func() (float64, error)) (vocabulary int, err error) {
	limit, buffer := MaxVocabulary, make([]byte, 0, 4096)
	if src.Vocabulary > 0 {
		limit = src.Vocabulary
	}
	for i := 0; ; i++ {
		id, err := next()
		if err != nil || len(buffer) == cap(buffer) {
			out.write(buffer)
			buffer = buffer[:0]
		}
		switch {
		case errors.Is(err, io.EOF):
			return vocabulary, nil
		case err != nil:
			return 0, err
		case id < 0 || id >= float64(limit) || id != math.Trunc(id):
			return 0, fault.Inputf("%s: token %d (from 0) is %v, and an id is a whole number below the vocabulary's %d", src.Path, i, id, limit)
		}
		buffer, vocabulary = binary.LittleEndian.AppendUint32(buffer, uint32(id)), max(vocabulary, int(id)+1)
	}
}

// llm.c's files start with 256 int32: a magic number, a version, and the number of tokens.
const (
	llmcHeader    = 1024
	llmcMagic16   = 20240520
	llmcMagic32   = 20240801
	controlsLimit = 100 // Text has under one control character in so many bytes.
)

// openTokens returns a reader of the file's token ids, which ends in io.EOF, or nil if the file is text.
// An array also has the width of its rows.
func (src source) openTokens(file *input.File) (next func() (float64, error), row int, err error) {
	switch {
	case tokenWidths[src.Tokens] == 1 || src.Resumed && !src.Schema.TokenIDs:
		return nil, 0, nil
	case array.IsNPZ(file):
		return src.archiveTokens(file)
	case array.IsNPY(file):
		a, err := array.NPY(file)
		if err != nil {
			return nil, 0, err
		}
		next, err = elements(a)
		return next, a.Width, err
	}
	next, err = src.binaryTokens(file)
	return next, 0, err
}

func (src source) binaryTokens(file *input.File) (func() (float64, error), error) {
	head, _ := file.Peek(file.Size()) // A failed read fails again.
	width, count := tokenWidths[src.Tokens], -1
	switch {
	case len(head) >= llmcHeader && (binary.LittleEndian.Uint32(head) == llmcMagic16 || binary.LittleEndian.Uint32(head) == llmcMagic32):
		if width, count = 2, int(binary.LittleEndian.Uint32(head[8:])); binary.LittleEndian.Uint32(head) == llmcMagic32 {
			width = 4
		}
		_, _ = file.Discard(llmcHeader) // It has been peeked at.
	case width == 0 && isText(head):
		return nil, nil
	case width == 0:
		return nil, fault.Inputf("%s is not text, and nothing in it says what it is; for token ids set data.tokens to uint16, "+
			"as nanoGPT writes them, or to uint32; to learn its bytes, set it to bytes", src.Path)
	}
	var raw [4]byte
	return func() (float64, error) {
		_, err := io.ReadFull(file, raw[:width])
		switch count--; {
		case errors.Is(err, io.EOF) && count < 0:
			return 0, io.EOF
		case err != nil:
			return 0, input.ReadError(src.Path, err)
		case count == -1:
			return 0, fault.Inputf("%s has more tokens than its header says", src.Path)
		}
		return float64(binary.LittleEndian.Uint32(raw[:])), nil
	}, nil
}

func isText(head []byte) bool {
	controls := 0
	for _, b := range head {
		if b < ' ' && bytes.IndexByte([]byte("\t\n\v\f\r\b\x1b"), b) < 0 {
			controls++
		}
	}
	return controlsLimit*controls <= len(head)
}

// elements reads the rows of an array one after another.
func elements(a *array.Array) (func() (float64, error), error) {
	if a.IsText() {
		return nil, fault.Inputf("%s holds strings; save token ids, or the text itself", a.Name)
	}
	i := -1
	return func() (_ float64, err error) {
		if i++; i == a.Len()*a.Width {
			return 0, cmp.Or(a.Finish(), io.EOF)
		} else if i%a.Width == 0 {
			err = a.Next()
		}
		return a.Float(i % a.Width), err
	}, nil
}
