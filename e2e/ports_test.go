package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
)

func TestJobsAtOnceDoNotCollide(t *testing.T) {
	pi := build(t, "examples/pi")
	everywhere(t, func(t *testing.T, s site) {
		var jobs []*job
		for range 3 {
			jobs = append(jobs, s.shell("-n 2", "echo port $MASTER_PORT\n"+gate+"exec "+pi))
		}
		ports := map[string]bool{}
		for _, j := range jobs {
			ports[j.prints(`^port (\d+)$`)[1]] = true
		}
		if len(ports) != len(jobs) {
			t.Errorf("%d jobs have the master ports %v", len(jobs), ports)
		}
		for _, j := range jobs {
			j.openGate()
		}
		for _, j := range jobs {
			j.exits(0).prints(`^pi is 3.141592654 `)
		}
	})
}

func TestBusyMasterPortIsNamed(t *testing.T) {
	everywhere(t, func(t *testing.T, s site) {
		port := "22" // the test host's own sshd
		if s.cluster == nil {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			port = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
		}
		j := s.shell("-n 2 --master-port "+port, "echo started")
		if j.wait() == 0 || strings.Contains(j.stdout.String(), "started") {
			t.Error("the job ran on a busy port")
		}
		j.endsWith(port, "--master-port")
	})
}
