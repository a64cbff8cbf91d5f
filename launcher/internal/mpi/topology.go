package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// Every rank scans the machine with hwloc, down to its PCI devices, unless the launcher hands it the result.

const lstopo = "lstopo-no-graphics"

var hwlocLibrary = lazyregexp.New(`/.*/libhwloc\.so`)

// FindLstopo returns the scanner that came with the hwloc of a process, or else the one on PATH.
func FindLstopo(pid int) (string, error) {
	mapped, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if library := hwlocLibrary().Find(mapped); library != nil {
		if path, err := exec.LookPath(filepath.Join(string(library), "../../bin", lstopo)); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(lstopo)
}

// topologyFile returns hwloc's description of this machine, which the first rank to ask has made.
// It is empty if the ranks have to scan for themselves.
func (w *World) topologyFile(rank int) string {
	w.scan.Do(func() {
		path := filepath.Join(w.Dir, "topology.xml")
		if len(w.ranks) > 1 && w.Lstopo(rank, "--whole-io", path) {
			w.topology = path
		}
	})
	return w.topology
}
