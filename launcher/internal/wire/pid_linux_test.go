package wire

import (
	"os"
	"os/exec"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func TestALinkNamesTheProcessThatKnocked(t *testing.T) {
	const variable = "POLAUNCH_TEST_DOOR"
	if address := os.Getenv(variable); address != "" {
		<-NewPeer(must.Get(DialInherited(address)), nil).Done()
		return
	}
	door := must.Get(NewListener())
	defer door.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.ExtraFiles = append(os.Environ(), variable+"="+AddressOf(door.Child, 3)), []*os.File{door.Child}
	must.Do(t, child.Start())
	must.Do(t, door.Child.Close())
	stream := must.Get(door.Accept())
	if pid := NewPeer(stream, nil).PID(1); pid != child.Process.Pid {
		t.Errorf("got process %d, want %d", pid, child.Process.Pid)
	}
	must.Do(t, stream.Close())
	must.Do(t, child.Wait())
}
