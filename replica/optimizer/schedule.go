package optimizer

import (
	"cmp"
	"math"
)

// Decay names the shape of a schedule after its warm-up. The empty Decay is Constant.
type Decay string

// The shapes of a schedule.
const (
	Constant Decay = "constant"
	Linear   Decay = "linear"
	Cosine   Decay = "cosine"
	Step     Decay = "step"
)

// Schedule gives each step a factor for the learning rate: a straight rise to 1
// over the warm-up, then a decay. The zero Schedule is always 1.
type Schedule struct {
	Type Decay `yaml:"type,omitempty"`
	// WarmupSteps is the step at which the factor first is 1.
	WarmupSteps int `yaml:"warmup_steps,omitempty"`
	// TotalSteps is the length of a linear or cosine schedule, warm-up included.
	// The trainer's default is the length of the run.
	TotalSteps int `yaml:"total_steps,omitempty"`
	// FinalFactor is where a linear or cosine schedule stays after TotalSteps.
	FinalFactor float64 `yaml:"final_factor,omitempty"`
	// StepSize is the number of steps between two drops of a step schedule.
	StepSize int `yaml:"step_size,omitempty"`
	// Gamma multiplies the factor at each drop. Default 0.1.
	Gamma float64 `yaml:"gamma,omitempty"`
}

// NeedsLength reports whether the schedule decays over TotalSteps, and has none yet.
func (s Schedule) NeedsLength() bool { return s.decays() && s.TotalSteps == 0 }

func (s Schedule) decays() bool { return s.Type == Linear || s.Type == Cosine }

// Factor returns the learning rate's factor for a step, counted from 1.
// An earlier step counts as the first.
func (s Schedule) Factor(step int) float64 {
	step = max(step, 1)
	if step <= s.WarmupSteps {
		return float64(step) / float64(s.WarmupSteps)
	}
	done := step - 1 - s.WarmupSteps
	progress := min(1, float64(done)/float64(max(1, s.TotalSteps-s.WarmupSteps)))
	switch s.Type {
	case Linear:
		return s.FinalFactor + (1-s.FinalFactor)*(1-progress)
	case Cosine:
		return s.FinalFactor + (1-s.FinalFactor)*(1+math.Cos(math.Pi*progress))/2
	case Step:
		return math.Pow(cmp.Or(s.Gamma, 0.1), float64(done/max(1, s.StepSize)))
	}
	return 1
}

func (s Schedule) validate() error {
	if s.Type != "" {
		if err := oneOf("schedule.type", s.Type, Constant, Linear, Cosine, Step); err != nil {
			return err
		}
	}
	switch {
	case s.WarmupSteps < 0:
		return keyErrorf("schedule.warmup_steps", "is %d, but must not be negative", s.WarmupSteps)
	case s.TotalSteps < 0:
		return keyErrorf("schedule.total_steps", "is %d, but must not be negative", s.TotalSteps)
	case !(s.FinalFactor >= 0 && s.FinalFactor <= 1):
		return keyErrorf("schedule.final_factor", "is %v, but must be from 0 to 1", s.FinalFactor)
	case !(s.Gamma >= 0 && s.Gamma <= 1):
		return keyErrorf("schedule.gamma", "is %v, but must be above 0 and at most 1", s.Gamma)
	case s.Type == Step && s.StepSize <= 0:
		return keyErrorf("schedule.step_size", "must be at least 1 for a step schedule")
	case s.Type != Step && s.StepSize != 0:
		return keyErrorf("schedule.step_size", "needs schedule.type step")
	case s.Type != Step && s.Gamma != 0:
		return keyErrorf("schedule.gamma", "needs schedule.type step")
	case !s.decays() && s.TotalSteps != 0:
		return keyErrorf("schedule.total_steps", "needs schedule.type linear or cosine")
	case !s.decays() && s.FinalFactor != 0:
		return keyErrorf("schedule.final_factor", "needs schedule.type linear or cosine")
	}
	return nil
}
