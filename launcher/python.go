package launcher

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/python"
)

var moduleName = lazyregexp.New(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`)

// configurePython adds to a program what the job asks of the Python package.
func (j *Job) configurePython(p *control.Program) error {
	var env []string
	if j.CollectiveTimeout > 0 { // which also bounds init_process_group
		env = append(env, fmt.Sprint("POLAUNCH_COLLECTIVE_TIMEOUT=", j.CollectiveTimeout.Seconds()))
	}
	switch j.TorchBackend {
	case "":
	case "polaunch":
		p.NeedsPackage, env = "--torch-backend", append(env, "POLAUNCH_TORCH_BACKEND=polaunch")
	default:
		return fault.Inputf("--torch-backend: the only backend is polaunch, not %q", j.TorchBackend)
	}
	p.Extra = slices.Concat(env, p.Extra)
	if len(j.Preload) == 0 {
		return nil
	}
	p.NeedsPackage, p.Preload = "--preload", j.Preload
	if i := slices.IndexFunc(j.Preload, func(name string) bool { return !moduleName().MatchString(name) }); i >= 0 {
		return fault.Inputf("--preload: %q is not the name of a module", j.Preload[i])
	}
	if runtime.GOOS != "linux" {
		return fault.Inputf("--preload needs Linux")
	}
	for _, c := range p.Commands {
		if _, _, ok := python.Split(c.Args); !ok || j.Builtin {
			return fault.Inputf("--preload needs a Python script, or a module with -m, as the program")
		}
	}
	return nil
}
