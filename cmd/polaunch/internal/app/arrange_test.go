package app

import (
	"slices"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
)

func arranged(args []string) ([]string, error) {
	args, _, err := arrange(args, options.All(), new(app).commands())
	return args, err
}

func TestArrange(t *testing.T) {
	for line, want := range map[string]string{
		"-n 2 prog -n 3 --help -- x":          "--num-instances=2 run -- prog -n 3 --help -- x",
		"-n4 -np 5 prog":                      "--num-instances=4 --num-instances=5 run -- prog",
		"-n 1 a x : -n 2 b":                   "--num-instances=1 run -- a x",
		"-n 1 -- a : -n 1 b":                  "--num-instances=1 run -- a",
		"run -- a : -n 1 b":                   "run -- a : -n 1 b",
		"cut -d : -f 1":                       "run -- cut -d : -f 1",
		"run a : -n 2 b":                      "run -- a : -n 2 b",
		"-- train":                            "run -- train",
		"run -n 2 train --resume":             "--num-instances=2 run -- train --resume",
		"train --out -n -n 2 --resume":        "--num-instances=2 train --out=-n --resume=true --",
		"train --resume=no --numa-aware yes":  "--numa-aware=true train --resume=false --",
		"completion bash -v":                  "--verbose=true completion -- bash",
		"--nproc_per_node=2 -m pkg.main -m":   "--nproc-per-node=2 --module=true run -- pkg.main -m",
		"--numa-aware 0 --tag-output no prog": "--numa-aware=false --tag-output=false run -- prog",
		"-m train --resume":                   "--module=true run -- train --resume",
		"--tag-output true":                   "--tag-output=true run -- true",
		"--dry-run yes hello":                 "--dry-run=true run -- yes hello",
		"--mpi-local-args --tag-output prog":  "--mpi-global-args=--tag-output run -- prog",
		"--version train":                     "--version=true",
		"-n 2 help train":                     "train --help",
	} {
		if got, err := arranged(strings.Fields(line)); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s\n got %s, %v\nwant %s", line, strings.Join(got, " "), err, want)
		}
	}
}

func FuzzArrange(f *testing.F) {
	f.Add("-n\x002\x00--numa-aware\x001", "--help\x00--\x00-n")
	f.Fuzz(func(t *testing.T, flags, programArgs string) {
		_, _ = arranged(strings.Split(flags, "\x00"))
		program := append([]string{"./program"}, strings.Split(programArgs, "\x00")...)
		got, err := arranged(append([]string{"-n", "2"}, program...))
		if err != nil || !slices.Equal(got[3:], program) {
			t.Fatalf("%q became %q, %v", program, got, err)
		}
	})
}
