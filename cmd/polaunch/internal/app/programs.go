package app

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/cmd/polaunch/internal/options"
	"github.com/polaunch/polaunch/launcher"
)

// segment is one of the programs on a line such as -n 1 a : -n 2 b, with its own flags.
type segment struct {
	settings []options.Setting
	command  []string
}

// cutAtColon finds the end of a program's arguments, as mpirun does. A colon that neither
// a launch flag nor a program follows is an argument, as in cut -d : -f 1.
func (a *arrangement) cutAtColon() {
	for i := range len(a.rest) - 1 {
		next := a.rest[i+1]
		if a.rest[i] != ":" {
			continue
		}
		name, _, _ := strings.Cut(attachedCount().ReplaceAllString(next, "-n"), "=")
		_, absent := exec.LookPath(next)
		bare := strings.TrimLeft(name, "-")
		isFlag := bare != name && (len(bare) > 1 || strings.Contains("nxNH", bare)) && (a.table.Find(bare) != nil || foreignFlags[bare] != "")
		// A count further on gives away a flag of mpirun's that we lack, which is then refused.
		counted := bare != name && slices.ContainsFunc(a.rest[i+1:], func(word string) bool { return word == "-np" || word == "--np" || word == "-n" && len(bare) > 1 })
		if isFlag || counted || absent == nil || strings.HasSuffix(next, ".py") {
			a.rest, a.after = a.rest[:i], a.rest[i+1:]
			return
		}
	}
}

const colonAdvice = "if the colon is the program's own argument, write polaunch run PROGRAM"

func (a *arrangement) furtherPrograms() (further []segment, err error) {
	for rest := a.after; rest != nil; {
		next := arrangement{table: a.table, commands: a.commands, rest: rest}
		if err := next.sort(); err != nil {
			return nil, fmt.Errorf("after the colon: %w; %s", err, colonAdvice)
		}
		if next.command == nil || next.command.Name != runCommand || next.operands == nil {
			return nil, errors.New("a program must follow the colon and its flags; " + colonAdvice)
		}
		s := segment{command: next.operands}
		for _, flag := range next.launch {
			name, value, _ := strings.Cut(flag[2:], "=")
			if name != "num-instances" && name != "env" {
				return nil, fmt.Errorf("--%s is for the whole job, and a program after a colon takes only -n and -x; %s", name, colonAdvice)
			}
			s.settings = append(s.settings, options.Setting{Flag: a.table.Find(name), Value: value})
		}
		further, rest = append(further, s), next.after
	}
	return further, nil
}

// addPrograms turns the job's command into the first of several. As in mpirun, each has its own -n and -x.
func (a *app) addPrograms(job *launcher.Job) error {
	if job.Dir != "" {
		return errors.New("-wdir would be the first program's alone; start polaunch in the folder instead")
	}
	job.Programs = []launcher.Program{{Command: job.Command, Instances: job.Instances, Env: a.launch.OwnEnv}}
	job.Command, job.Env = nil, slices.Clone(job.Env)
	for _, entry := range a.launch.OwnEnv { // once each, since -genv may give the same
		i := slices.Index(job.Env, entry)
		job.Env = slices.Delete(job.Env, i, i+1)
	}
	for _, s := range a.further {
		flags, err := options.Resolve(s.settings, false)
		if err != nil {
			return err
		}
		program := launcher.Program{Instances: flags.Job(false).Instances, Env: flags.OwnEnv}
		if program.Command, err = flags.Command(s.command); err != nil {
			return err
		}
		job.Programs = append(job.Programs, program)
	}
	if slices.ContainsFunc(job.Programs, func(p launcher.Program) bool { return p.Instances == 0 }) {
		return errors.New("each of several programs needs its own -n, as in -n 1 a : -n 2 b; " + colonAdvice)
	}
	return nil
}
