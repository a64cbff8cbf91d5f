package hosts

import (
	"strings"
	"testing"
)

func allocation(nodes, tasks string) ([]Host, error) {
	env := map[string]string{"SLURM_JOB_NODELIST": nodes, "SLURM_TASKS_PER_NODE": tasks}
	return FromSlurm(func(name string) string { return env[name] })
}

func TestFromSlurm(t *testing.T) {
	for _, c := range []struct{ nodes, tasks, want, wantErr string }{
		{nodes: "", tasks: "4"},
		{nodes: "a,b", want: "a,b"},
		{nodes: "lx[15,18,32-33]", tasks: "2(x3),1", want: "lx15 slots=2,lx18 slots=2,lx32 slots=2,lx33 slots=1"},
		{nodes: "a,b", tasks: "2(x3)", wantErr: "covers 3 hosts"},
		{nodes: "a", tasks: "2x3", wantErr: "SLURM_TASKS_PER_NODE"},
		{nodes: "a", tasks: "1(x999999999)", wantErr: "more than"},
		{nodes: "a[", tasks: "1", wantErr: "SLURM_JOB_NODELIST"},
	} {
		list, err := allocation(c.nodes, c.tasks)
		if format(list) != c.want || (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%+v: got %q, %v", c, format(list), err)
		}
	}
}

func FuzzFromSlurm(f *testing.F) {
	f.Add("lx[15,18,32-33]", "2(x3),1")
	f.Fuzz(func(t *testing.T, nodes, tasks string) {
		list, _ := allocation(nodes, tasks)
		for _, h := range list {
			if tasks != "" && (h.Slots < 1 || h.Slots > MaxSlots) {
				t.Fatalf("%s has %d slots", h.Name, h.Slots)
			}
		}
	})
}
