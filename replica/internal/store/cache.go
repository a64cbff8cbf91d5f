package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Cache is a folder of files, each named after the hash of what it was built from.
type Cache struct {
	Dir string
	// Patience is how long to wait for another process that is building the same entry.
	Patience time.Duration
}

// Fetch fills entry from the cache. If the file for key is missing or damaged, or accept refuses what
// was read, it calls build to fill entry and stores that. Of all who ask at once, one builds.
// accept and build get the key's hash, so that the entry can record what it was built for.
func (c Cache) Fetch(key, entry any, accept func(hash string) bool, build func(hash string) error) (built bool, err error) {
	encoded, err := json.Marshal(key)
	if err != nil {
		return false, err
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(encoded))
	path := filepath.Join(c.Dir, hash[:32]+".popexe")
	if Read(path, entry) == nil && accept(hash) {
		return false, nil
	}
	lock, err := c.lock(path + ".lock")
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if Read(path, entry) == nil && accept(hash) {
		return false, nil
	}
	if err := build(hash); err != nil {
		return false, err
	}
	return true, Write(path, entry)
}

// lock takes an flock, which the kernel drops when its holder dies. It polls because a
// blocking flock has no deadline. The file stays: removing it would let two holders in.
func (c Cache) lock(path string) (*os.File, error) {
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(c.Patience); ; time.Sleep(2 * time.Millisecond) {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			f.Close()
			return nil, fmt.Errorf("waiting for another compilation to release %s: %w", path, err)
		}
	}
}
