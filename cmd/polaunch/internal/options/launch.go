package options

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/suggest"
	"github.com/polaunch/polaunch/launcher"
)

const (
	builtinRestarts = 3

	// natsURLVariable keeps a URL that holds a password out of the arguments, which all users can read.
	natsURLVariable = "POLAUNCH_NATS_URL"
)

// Launch is what the launch flags ask for.
type Launch struct {
	Detach        bool
	DryRun        bool
	PrintTopology bool
	NoStdin       bool
	// OwnEnv is the part of the job's Env that -x has given.
	OwnEnv []string
	// ExportPath is where [Launch.Export] writes, if anywhere.
	ExportPath string
	// Notices are for the user to read before the job starts.
	Notices []string

	job         launcher.Job
	maxRestarts *int
	tag         *bool

	onlyInstances, onlyLocal []int
	redirects, tee           streams

	standalone, module, noPython, runPath bool
	sshArgs                               []string
	backend                               string

	importPath string
	overwrite  bool
	settings   []Setting
	ignored    []string
}

// Resolve reads a command line's launch flags, after those of any file that it imports and,
// if asked, torchrun's PET_ variables. Its errors are of kind [fault.Input].
func Resolve(settings []Setting, variables bool) (*Launch, error) {
	l, err := resolve(settings, variables)
	return l, fault.Mark(fault.Input, err)
}

func resolve(settings []Setting, variables bool) (*Launch, error) {
	l, err := read(settings)
	if err != nil {
		return nil, err
	}
	typed := len(settings)
	if l.importPath != "" {
		imported, err := importFile(l.importPath)
		if err != nil {
			return nil, err
		}
		settings = merge(imported, settings)
	}
	all := settings
	if variables {
		all = merge(fromVariables(settings), settings)
	}
	if len(all) > typed { // reading may be slow, since it may run nvidia-smi
		if l, err = read(all); err != nil {
			return nil, err
		}
	}
	l.settings = settings
	if l.sshArgs != nil && l.job.SSHCommand == nil {
		l.job.SSHCommand = []string{"ssh"}
	}
	l.job.SSHCommand = append(l.job.SSHCommand, l.sshArgs...)
	for _, name := range []string{"nats-creds", "nats-ca", "nats-cert", "nats-key"} {
		if l.given(name) && l.job.NATSURL == "" {
			return nil, fmt.Errorf("--%s needs --nats-url", name)
		}
	}
	if err := l.settleNodes(); err != nil {
		return nil, err
	}
	if l.job.LogDir == "" && (l.redirects.any() || l.tee.any()) {
		l.job.LogDir = filepath.Join(os.TempDir(), "polaunch-logs-"+strings.ToLower(rand.Text()))
	}
	if l.ignored != nil {
		l.noticef("accepted, but of no effect here: %s", strings.Join(l.ignored, ", "))
	}
	return l, nil
}

func read(settings []Setting) (*Launch, error) {
	l := &Launch{}
	l.job.NATSURL = os.Getenv(natsURLVariable)
	for _, s := range settings {
		if err := l.apply(s.Flag, s.Value); err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(s.origin, Dashed(s.Flag.Name)), err)
		}
	}
	return l, nil
}

func (l *Launch) apply(f *Flag, value string) error {
	if !f.HasEffect() {
		l.ignore(Dashed(f.Name))
		return nil
	}
	if f.Choices != nil {
		value = strings.ToLower(value)
		if err := suggest.OneOf(value, f.Choices); err != nil {
			return err
		}
	}
	return f.set(l, value)
}

func (l *Launch) noticef(format string, args ...any) {
	l.Notices = append(l.Notices, fmt.Sprintf(format, args...))
}

func (l *Launch) ignore(what string) {
	if !slices.Contains(l.ignored, what) {
		l.ignored = append(l.ignored, what)
	}
}

// Job returns the job that the flags describe, as yet without a command or streams.
func (l *Launch) Job(builtin bool) launcher.Job {
	job := l.job
	job.Builtin, job.Show = builtin, l.shows
	if l.maxRestarts != nil {
		job.MaxRestarts = *l.maxRestarts
	} else if builtin {
		job.MaxRestarts = builtinRestarts
	}
	return job
}

// Tag reports whether a program's lines get tags, given the job's size and whether they go to a terminal.
func (l *Launch) Tag(instances int, terminal bool) bool {
	if l.tag != nil {
		return *l.tag
	}
	return l.tee.any() || terminal && instances > 1
}

func (l *Launch) given(name string) bool {
	return slices.ContainsFunc(l.settings, func(s Setting) bool { return s.Flag.Name == name })
}

// CheckFilters refuses an output filter that names an instance outside the job, or that would hide all.
func (l *Launch) CheckFilters(p launcher.Plan) error {
	for _, i := range l.onlyInstances {
		if i >= len(p.Instances) {
			return fault.Inputf("--only-output-from-instance names instance %d, but the last is %d", i, len(p.Instances)-1)
		}
	}
	most := 0
	for _, h := range p.Hosts {
		most = max(most, len(h.Instances))
	}
	if l.onlyLocal != nil && slices.Min(l.onlyLocal) >= most {
		return fault.Inputf("--local-ranks-filter names no local rank of this job; they count from 0")
	}
	return nil
}
