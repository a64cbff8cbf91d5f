package fault

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestKindSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("step 3: %w", Inputf("train.csv: %w", io.EOF))
	if KindOf(err) != Input || !errors.Is(err, io.EOF) || err.Error() != "step 3: train.csv: EOF" {
		t.Errorf("got %q of kind %v", err, KindOf(err))
	}
}

func TestOutermostKindWins(t *testing.T) {
	if got := KindOf(Mark(Permanent, Mark(Peer, io.EOF))); got != Permanent {
		t.Errorf("got %v, want permanent", got)
	}
}

func TestUnmarkedErrors(t *testing.T) {
	if Mark(Input, nil) != nil {
		t.Error("marking nil made an error")
	}
	if KindOf(io.EOF) != Plain || KindOf(nil) != Plain {
		t.Error("an unmarked error is not plain")
	}
}
