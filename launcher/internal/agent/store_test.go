package agent

import (
	"net/netip"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/program"
)

func TestAStoreIsServedOnlyIfEveryCommandJoinsIt(t *testing.T) {
	python, other := program.Read([]string{"python3", "-m", "train"}), program.Read([]string{"true"})
	for name, c := range map[string]struct {
		agent *agent
		want  bool
	}{
		"a script":             {&agent{commands: []program.Command{python}}, true},
		"a script and another": {&agent{commands: []program.Command{python, other}}, false},
		"a built-in command":   {&agent{program: control.Program{Builtin: true}}, false},
	} {
		c.agent.addr = netip.MustParseAddr("127.0.0.1")
		if open := must.Get(c.agent.openStore(control.OpenStore{Instances: 1})); open.Served != c.want || open.Port == 0 {
			t.Errorf("%s gets %+v", name, open)
		}
		c.agent.store.Swap(nil).Close()
	}
}
