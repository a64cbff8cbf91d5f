package e2e

import (
	"path/filepath"
	"testing"
)

func TestDoctorOnHealthyHosts(t *testing.T) {
	everywhere(t, func(_ *testing.T, s site) {
		j := s.start(launch{}, "doctor").exits(0)
		j.prints(`^` + s.lastHost() + ` +yes .* (avx512|avx2|go) +\d+ +[\d.]+ [GM]iB .* writable `)
		if s.cluster != nil {
			j.prints(`2 of 2 work`)
		}
	})
}

func TestDoctorListsEveryProblem(t *testing.T) {
	t.Parallel() // it mostly waits
	s, dir := site{t: t, cluster: newCluster(t, 4)}, subfolder(t, "project")
	hosts := s.cluster.Hosts
	hosts[1].BlockFrom(hosts[0])
	hosts[2].RefuseKey()
	hosts[3].Hide(filepath.Dir(dir))
	j := s.start(launch{dir: dir}, "doctor").exits(1)
	j.prints(`^Problem on host1: cannot connect to host2 .*\n.*firewall`)
	j.prints(`^Problem on host3: (?s:.*)Permission denied(?s:.*)ssh-copy-id`)
	j.prints(`^Problem on host4: .*working directory`)
	j.prints(`5 of 6 work`)
}
