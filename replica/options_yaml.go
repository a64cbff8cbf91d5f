package replica

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// OneOrEach is a list that holds either one value for all, or one for each.
// In YAML a single value needs no brackets.
type OneOrEach[T any] []T

// UnmarshalYAML reads a value or a list.
func (o *OneOrEach[T]) UnmarshalYAML(decode func(any) error) error {
	var form any
	if err := decode(&form); err != nil {
		return err
	}
	if _, list := form.([]any); list {
		return decode((*[]T)(o))
	}
	*o = make([]T, 1)
	return decode(&(*o)[0])
}

// MarshalYAML writes a single value without brackets.
func (o OneOrEach[T]) MarshalYAML() (any, error) {
	if len(o) == 1 {
		return o[0], nil
	}
	return []T(o), nil
}

// Stages says where a pipeline's layers are cut. In YAML it is a count or a list.
type Stages struct {
	// Count asks for so many stages, with the layers spread over them by size.
	Count int
	// Starts names the first layer of each stage after the first, or gives its index from 0.
	Starts []string
}

// UnmarshalYAML reads a count, or a list of layers.
func (s *Stages) UnmarshalYAML(decode func(any) error) error {
	var form any
	if err := decode(&form); err != nil {
		return err
	}
	*s = Stages{}
	switch form := form.(type) {
	case int:
		s.Count = form
	case []any:
		for _, layer := range form {
			s.Starts = append(s.Starts, fmt.Sprint(layer))
		}
	default:
		return errors.New("must be a number of stages, or a list of the layers at which a new stage starts")
	}
	return nil
}

// MarshalYAML writes the count or the list.
func (s Stages) MarshalYAML() (any, error) {
	if len(s.Starts) > 0 {
		return s.Starts, nil
	}
	return s.Count, nil
}

// FPExceptions lists floating-point checks: inv (a NaN), div0 (a division by zero) and oflo (an overflow)
// stop the run, and with nanoo a float16 overflow gives NaN instead of 65504. In YAML, true is all four.
type FPExceptions []string

// UnmarshalYAML reads true, false, a word or a list of words.
func (f *FPExceptions) UnmarshalYAML(decode func(any) error) error {
	var form any
	if err := decode(&form); err != nil {
		return err
	}
	switch form {
	case true:
		*f = allExceptions()
	case false:
		*f = nil
	default:
		return (*OneOrEach[string])(f).UnmarshalYAML(decode)
	}
	return nil
}

func allExceptions() []string { return []string{"inv", "div0", "oflo", "nanoo"} }

// Bytes is a size. As text it may have a unit, as in 10MiB.
type Bytes int64

// UnmarshalText reads a number with an optional unit.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, and would read 1,5G as 15 GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size such as 65536 or 10MiB", text)
	}
	*b = Bytes(n)
	return nil
}

// MarshalText writes the size exactly, in the largest unit that divides it.
func (b Bytes) MarshalText() ([]byte, error) {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB"} {
		if b == 0 || b%1024 != 0 {
			break
		}
		b, unit = b/1024, larger
	}
	return fmt.Appendf(nil, "%d%s", int64(b), unit), nil
}
