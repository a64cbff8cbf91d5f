package python

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/memfile"
	"github.com/polaunch/polaunch/launcher/internal/proc"
	"github.com/polaunch/polaunch/launcher/internal/program"
)

// Split divides a command into an interpreter with its options, and what that runs: a
// script or -m and a module, with arguments. It reports false for any other command.
func Split(command []string) (interpreter, rest []string, ok bool) {
	for i := 1; i < len(command) && program.IsPython(command[0]); i++ {
		switch word := command[i]; {
		case word == "-m" && i+1 < len(command), !strings.HasPrefix(word, "-"):
			return command[:i:i], command[i:], true
		case word == "-W" || word == "-X":
			i++
		case word == "-" || strings.ContainsAny(word, "cm") && word[1] != 'W' && word[1] != 'X':
			return nil, nil, false
		}
	}
	return nil, nil, false
}

const check = `
import importlib.util, os, sys
if not (importlib.util.find_spec("polaunch") and importlib.util.find_spec("polaunch._preload")):
    sys.exit(f"{sys.executable} lacks the polaunch package; install it there with pip")
if os.getenv("POLAUNCH_TORCH_BACKEND") and os.getenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
    sys.exit("TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading the backend; unset it")
`

// Check makes sure that the interpreter of a command, if it names one, can use the package.
func Check(ctx context.Context, reaper *proc.Reaper, c proc.Command) error {
	interpreter, _, ok := Split(c.Args)
	if !ok {
		return nil
	}
	output, err := memfile.New("python")
	if err != nil {
		return err
	}
	defer output.Close()
	c.Args, c.Files = slices.Concat(interpreter, []string{"-c", check}), []*os.File{output, output, output}
	if status, err := reaper.Run(ctx, c); err != nil || status == 0 {
		return err
	}
	return errors.New(strings.TrimSpace(lastOutput(output)))
}

// lastOutput returns the end of a file in memory, as much as an empty pipe takes at once.
func lastOutput(file *os.File) string {
	const most = 4 << 10
	size, _ := file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(file, max(size-most, 0), most))
	return string(text)
}
