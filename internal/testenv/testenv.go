// Package testenv lets a test say what it requires of the machine.
//
// A test whose need is not met skips with the reason. With POLAUNCH_TEST_STRICT=1
// it fails instead, so that CI cannot pass by skipping.
package testenv

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
)

// Missing ends a test whose need is not met.
func Missing(t testing.TB, need string) {
	t.Helper()
	if os.Getenv("POLAUNCH_TEST_STRICT") == "1" {
		t.Fatal("needs " + need)
	}
	t.Skip("needs " + need)
}

// Linux requires Linux.
func Linux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		Missing(t, "Linux")
	}
}

// Root requires the superuser of a Linux machine.
func Root(t testing.TB) {
	t.Helper()
	Linux(t)
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Program requires a program on PATH and returns its path.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// File requires a file or folder, such as a data set, and returns its path.
func File(t testing.TB, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, path)
	}
	return path
}

// Python requires a Python with PyTorch and returns its path.
func Python(t testing.TB) string {
	t.Helper()
	path := os.Getenv("POLAUNCH_TEST_PYTHON")
	if path == "" {
		Missing(t, "POLAUNCH_TEST_PYTHON, the path of a Python with PyTorch")
	}
	return path
}
