package data

import (
	_ "embed"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/worker/internal/data/input"
)

// The paths of the data inside the binary: the UCI handwritten digits, by E. Alpaydin
// and C. Kaynak, under CC BY 4.0 (see digits/README.md).
const (
	DigitsTrain = builtinPrefix + "digits-train" // 1,442 samples
	DigitsTest  = builtinPrefix + "digits-test"  // 355 samples

	builtinPrefix = "builtin:"
)

var (
	//go:embed digits/train.csv.gz
	digitsTrain []byte
	//go:embed digits/test.csv.gz
	digitsTest []byte
)

// IsBuiltin reports whether path names data inside the binary, and so no file.
func IsBuiltin(path string) bool { return strings.HasPrefix(path, builtinPrefix) }

func openBuiltin(path string) (*input.File, error) {
	switch path {
	case DigitsTrain:
		return input.FromBytes(path, digitsTrain)
	case DigitsTest:
		return input.FromBytes(path, digitsTest)
	}
	return nil, fault.Inputf("there is no data named %s; the built-in sets are %s and %s", path, DigitsTrain, DigitsTest)
}
