package optimizer

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// LossScaling is a fixed positive factor, or [AutoLossScaling]. Zero is 1.
// As text it is a number or the word auto.
type LossScaling float64

// AutoLossScaling starts at 65536. A step that overflows on any replica is
// skipped on all and halves the scale; 2000 clean steps in a row double it.
const AutoLossScaling LossScaling = -1

// MarshalText implements [encoding.TextMarshaler].
func (s LossScaling) MarshalText() ([]byte, error) {
	if s == AutoLossScaling {
		return []byte("auto"), nil
	}
	return strconv.AppendFloat(nil, float64(s), 'g', -1, 64), nil
}

// MarshalYAML writes a fixed factor as a number, where MarshalText would have it quoted.
func (s LossScaling) MarshalYAML() (any, error) {
	if s == AutoLossScaling {
		return "auto", nil
	}
	return float64(s), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *LossScaling) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "auto") {
		*s = AutoLossScaling
		return nil
	}
	factor, err := strconv.ParseFloat(string(text), 64)
	if err != nil || !(factor > 0) || math.IsInf(factor, 0) {
		return fmt.Errorf("%q is not a positive number or auto", text)
	}
	*s = LossScaling(factor)
	return nil
}
