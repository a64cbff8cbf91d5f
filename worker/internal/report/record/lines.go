package record

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strconv"
)

const longestLine = 64 << 10

// Step is a line of metrics.jsonl. It holds no time, so equal runs write equal files.
type Step struct {
	Step int     `json:"step"` // from 1
	Loss float64 `json:"loss"` // before the step's update
	LR   float64 `json:"lr"`
	// These are left out when 0.
	GradNorm  float64 `json:"grad_norm"`
	LossScale float64 `json:"loss_scale"`
}

// AppendLine appends the step as a line of JSON, with null for what is not finite.
func (s Step) AppendLine(line []byte) []byte {
	line = strconv.AppendInt(append(line, `{"step":`...), int64(s.Step), 10)
	line = appendNumber(line, `,"loss":`, s.Loss)
	line = appendNumber(line, `,"lr":`, s.LR)
	if s.GradNorm != 0 {
		line = appendNumber(line, `,"grad_norm":`, s.GradNorm)
	}
	if s.LossScale != 0 {
		line = appendNumber(line, `,"loss_scale":`, s.LossScale)
	}
	return append(line, "}\n"...)
}

func appendNumber(line []byte, key string, x float64) []byte {
	if line = append(line, key...); finite(&x) == nil {
		return append(line, "null"...)
	}
	return strconv.AppendFloat(line, x, 'g', -1, 64)
}

// finite drops what JSON cannot spell.
func finite(x *float64) *float64 {
	if x == nil || math.IsNaN(*x) || math.IsInf(*x, 0) {
		return nil
	}
	return x
}

// Evaluation is a line of evaluations.jsonl or validation.jsonl: the scores of the weights after a step.
type Evaluation struct {
	Step int `json:"step"`
	Scores
}

// AppendLine appends the evaluation as a line of JSON, without what is not finite.
func (e Evaluation) AppendLine(line []byte) []byte {
	text, _ := json.Marshal(Evaluation{e.Step, e.finite()}) // finite numbers cannot fail
	return append(append(line, text...), '\n')
}

// Steps yields the lines of metrics.jsonl. A null loss is NaN.
func Steps(r io.Reader) iter.Seq2[Step, error] { return lines(r, Step{Loss: math.NaN()}) }

// Evaluations yields the lines of evaluations.jsonl or validation.jsonl.
func Evaluations(r io.Reader) iter.Seq2[Evaluation, error] { return lines(r, Evaluation{}) }

// ErrDamaged marks a line that is not JSON. The lines after it are still read.
var ErrDamaged = errors.New("damaged")

// EachSound passes lines to use, and skips those that are damaged.
func EachSound[T any](lines iter.Seq2[T, error], use func(T)) error {
	for line, err := range lines {
		if err == nil {
			use(line)
		} else if !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return nil
}

// UpTo measures the lines of any of these files up to a step, and returns the step of the last of them, or -1.
// A damaged line, even one whose step has changed, stays if a sound one follows, and otherwise goes.
func UpTo(r io.Reader, step int) (size int64, last int, err error) {
	in, read := bufio.NewReaderSize(r, longestLine), int64(0)
	for last = -1; ; {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			return size, last, nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, 0, err
		}
		var value struct{ Step int }
		if read += int64(len(line)); err == nil && json.Unmarshal(line, &value) == nil && last < value.Step && value.Step <= step {
			size, last = read, value.Step
		}
	}
}

// lines drops a last line with no end, which a writer was killed in the middle of, or is writing still.
func lines[T any](r io.Reader, blank T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		in := bufio.NewReaderSize(r, longestLine)
		for number := 1; ; number++ {
			line, err := in.ReadSlice('\n')
			if errors.Is(err, io.EOF) {
				return
			}
			value := blank
			if errors.Is(err, bufio.ErrBufferFull) || err == nil && json.Unmarshal(line, &value) != nil {
				err = fmt.Errorf("line %d is %w", number, ErrDamaged)
			}
			if !yield(value, err) || err != nil && !errors.Is(err, ErrDamaged) {
				return
			}
		}
	}
}
