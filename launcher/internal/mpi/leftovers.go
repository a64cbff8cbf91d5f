package mpi

import (
	"crypto/sha256"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"strconv"
)

// worldFile in a world's folder holds the number by which MPICH names its shared memory. That lies
// in /dev/shm itself, and stays there if a rank is killed.
const worldFile = "mpich-world"

// kvsName tells nothing of the world's secret name.
func (w *World) kvsName() string { return fmt.Sprintf("kvs_%.8x", sha256.Sum256([]byte(w.Name))) }

func (w *World) prepareDir() error {
	if err := os.Mkdir(w.Dir, 0o700); err != nil {
		return err
	}
	hash := fnv.New32a()
	_, _ = io.WriteString(hash, w.kvsName())
	return os.WriteFile(filepath.Join(w.Dir, worldFile), fmt.Appendf(nil, "%x", hash.Sum32()), 0o600)
}

// Clean removes what the libraries of a world with this folder have left, once no rank is running.
func Clean(dir string) {
	text, _ := os.ReadFile(filepath.Join(dir, worldFile))
	if id, err := strconv.ParseUint(string(text), 16, 32); err == nil {
		segments, _ := filepath.Glob(fmt.Sprintf("/dev/shm/mpich_*_%x_*", id))
		for _, path := range segments {
			_ = os.Remove(path)
		}
	}
	_ = os.RemoveAll(dir)
}
