package wire

import (
	"os"
	"os/exec"
	"testing"

	"github.com/polaunch/polaunch/internal/must"
)

func TestALinkNamesTheProcessThatDialed(t *testing.T) {
	const variable = "POLAUNCH_TEST_DOOR"
	if address := os.Getenv(variable); address != "" {
		<-NewPeer(must.Get(DialInherited(address)), nil).Done()
		return
	}
	listener := must.Get(NewListener())
	defer listener.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.ExtraFiles = append(os.Environ(), variable+"="+AddressOf(listener.Child, 3)), []*os.File{listener.Child}
	must.Do(t, child.Start())
	must.Do(t, listener.Child.Close())
	stream := must.Get(listener.Accept())
	if pid := NewPeer(stream, nil).PID(1); pid != child.Process.Pid {
		t.Errorf("got process %d, want %d", pid, child.Process.Pid)
	}
	must.Do(t, stream.Close())
	must.Do(t, child.Wait())
}
