package numa

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestDoBindsTheChildAndRestoresTheThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, err := Inherited()
	if err != nil {
		t.Fatal(err)
	}
	node := before[len(before)-1]
	cpu := node.Cores[len(node.Cores)-1][0]

	var status strings.Builder
	child := exec.Command("cat", "/proc/self/status")
	child.Stdout = &status
	if err := (Binding{CPUs: []int{cpu}, Nodes: []int{node.ID}}).Do(child.Run); err != nil {
		t.Fatal(err)
	}
	if want := fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpu); !strings.Contains(status.String(), want) {
		t.Errorf("no %q in the child's status:\n%s", want, &status)
	}
	if after, _ := Inherited(); after.Cores() != before.Cores() {
		t.Errorf("the thread has %v, and had %v", after, before)
	}
}
