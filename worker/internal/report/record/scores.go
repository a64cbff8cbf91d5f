package record

import (
	"fmt"
	"iter"
	"strings"
)

// Scores are the figures of a pass over the test data, and over the validation data. Nil is a figure that does not apply.
type Scores struct {
	TestLoss     *float64 `json:"test_loss,omitempty"`
	TestAccuracy *float64 `json:"test_accuracy,omitempty"` // from 0 to 1
	TestAUC      *float64 `json:"test_auc,omitempty"`
	TestF1       *float64 `json:"test_f1,omitempty"`
	TestR2       *float64 `json:"test_r2,omitempty"`
	TestRMSE     *float64 `json:"test_rmse,omitempty"`
	TestMAE      *float64 `json:"test_mae,omitempty"`

	ValidationLoss     *float64 `json:"validation_loss,omitempty"`
	ValidationAccuracy *float64 `json:"validation_accuracy,omitempty"`
	ValidationAUC      *float64 `json:"validation_auc,omitempty"`
	ValidationF1       *float64 `json:"validation_f1,omitempty"`
	ValidationR2       *float64 `json:"validation_r2,omitempty"`
	ValidationRMSE     *float64 `json:"validation_rmse,omitempty"`
	ValidationMAE      *float64 `json:"validation_mae,omitempty"`
}

var measures = [...]string{"R2", "RMSE", "MAE", "F1", "AUC", "loss", "accuracy"}

// fields lists the measures of the test data, then those of the validation data.
func (s *Scores) fields() []**float64 {
	return []**float64{
		&s.TestR2, &s.TestRMSE, &s.TestMAE, &s.TestF1, &s.TestAUC, &s.TestLoss, &s.TestAccuracy,
		&s.ValidationR2, &s.ValidationRMSE, &s.ValidationMAE, &s.ValidationF1, &s.ValidationAUC, &s.ValidationLoss, &s.ValidationAccuracy,
	}
}

func title(field int) string {
	return []string{"test ", "validation "}[field/len(measures)] + measures[field%len(measures)]
}

// All yields the figures that are present, by their JSON names.
func (s Scores) All() iter.Seq2[string, float64] {
	return func(yield func(string, float64) bool) {
		for i, field := range s.fields() {
			if *field != nil && !yield(strings.ReplaceAll(strings.ToLower(title(i)), " ", "_"), **field) {
				return
			}
		}
	}
}

func (s Scores) finite() Scores {
	for _, field := range s.fields() {
		*field = finite(*field)
	}
	return s
}

// Result is a model's scores beside those of always guessing the training data's mean or commonest class.
type Result struct {
	Scores
	Baseline Scores `json:"baseline,omitzero"`
}

// WithValidation returns r with the test scores of another result as its validation scores.
func (r Result) WithValidation(other Result) Result {
	for i := range measures {
		*r.fields()[len(measures)+i], *r.Baseline.fields()[len(measures)+i] = *other.fields()[i], *other.Baseline.fields()[i]
	}
	return r
}

// Figure is a score in words. Baseline may be empty.
type Figure struct{ Label, Value, Baseline string }

// Figures words the test scores, or if there are none, the validation scores.
func (r Result) Figures() (figures []Figure) {
	word := func(field int, value *float64) string {
		switch {
		case finite(value) == nil:
			return ""
		case measures[field%len(measures)] == "accuracy":
			return fmt.Sprintf("%.2f%%", 100**value)
		case *value >= 1000:
			return fmt.Sprintf("%.0f", *value)
		}
		return fmt.Sprintf("%#.4g", *value)
	}
	for i, field := range r.fields() {
		if value := word(i, *field); value != "" && (i < len(measures) || r.TestLoss == nil) {
			figures = append(figures, Figure{strings.Replace(title(i), "R2", "R²", 1), value, word(i, *r.Baseline.fields()[i])})
		}
	}
	return figures
}
