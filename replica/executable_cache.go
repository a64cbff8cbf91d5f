package replica

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/polaunch/polaunch/internal/version"
	"github.com/polaunch/polaunch/replica/internal/compile"
	"github.com/polaunch/polaunch/replica/internal/ir"
	"github.com/polaunch/polaunch/replica/internal/update"
)

// fetch takes the image's program from the cache, or compiles it into the cache. Of all who ask at once,
// one compiles. An entry is named after the hash of what it was built from, and also records that hash.
func (img *image) fetch(source *ir.Graph, cfg compile.Config) (cached bool, err error) {
	constants := cfg
	if source.Training() {
		// A hit skips the compiler, so what the key leaves out is checked here.
		if _, err := compile.UpdatePlan(source, cfg.Update); err != nil {
			return false, err
		}
		constants.Update.Optimizer = update.Constants(img.Optimizer)
	}
	failed := func(err error) (bool, error) { return false, ir.Failf(ir.Misuse, "", "executable_cache_dir: %w", err) }
	key, err := json.Marshal([]any{version.Release, source, constants})
	if err != nil {
		return failed(err)
	}
	hash := fmt.Sprintf("%x", sha256.Sum256(key))
	path := filepath.Join(img.Options.ExecutableCacheDir, hash[:32]+".popexe")
	found := func() bool {
		var entry image
		err := entry.read(path)
		img.Program = entry.Program
		return err == nil && entry.CacheKey == hash
	}
	if found() {
		return true, nil
	}
	lock, err := lockFile(path + ".lock")
	if err != nil {
		return failed(err)
	}
	defer lock.Close()
	if found() {
		return true, nil
	}
	if img.Program, err = compile.Compile(source, cfg); err != nil {
		return false, err
	}
	entry := *img
	entry.CacheKey = hash
	if err := entry.write(path); err != nil {
		return failed(err)
	}
	return false, nil
}

// lockFile takes an flock, which the kernel drops when its holder dies. It polls because a
// blocking flock has no deadline. The file stays: removing it would let two holders in.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(2 * time.Millisecond) {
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
