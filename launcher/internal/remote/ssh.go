package remote

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/polaunch/polaunch/internal/lazyregexp"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

const (
	// sshTimeout bounds the wait for a host's first word.
	sshTimeout = 17 * time.Second
	// maxLogins is below sshd's default MaxStartups, beyond which it drops connections at random.
	maxLogins  = 8
	maxRetries = 6
	// sshFailed is the exit code for a failure of ssh itself, and not of the command.
	sshFailed = 255
)

// dropped matches what ssh says when a server has hung up before its first word.
var dropped = lazyregexp.New(`(kex|ssh)_exchange_identification|MaxStartups|Connection (closed|reset) by \S+ port`)

// worthRetrying also takes ssh's failure with no message, which a drop by a jump host sometimes is.
// That may as well be a refused login, so it is repeated only twice.
func worthRetrying(err error, try int) bool {
	ended, ok := errors.AsType[*endedError](err)
	switch {
	case !ok:
		return false
	case ended.stderr == "":
		return try < 2 && ended.state.ExitCode() == sshFailed
	}
	return try < maxRetries && dropped().MatchString(ended.stderr) && !strings.Contains(ended.stderr, "open failed")
}

func isSSH(program string) bool { return filepath.Base(program) == "ssh" }

// SSH starts an agent through the given ssh command. All hosts are tried at once. Those that
// a jump host has dropped for that try again, a few at a time.
func (r *Remote) SSH(ctx context.Context, ssh []string, host hosts.Host) (*Conn, error) {
	args := slices.Clone(ssh[1:])
	if isSSH(ssh[0]) { // the user's config is for logins, and a terminal would garble the binary
		args = append(args, "-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes")
	}
	args = append(args, host.Target(), "exec sh -c '"+script(ssh[0])+"'")
	conn, err := r.open(ctx, exec.Command(ssh[0], args...), true, sshTimeout)
	for try := 0; err != nil && worthRetrying(err, try); try++ {
		r.retries <- struct{}{}
		time.Sleep(time.Duration(try) * 200 * time.Millisecond)
		conn, err = r.open(ctx, exec.Command(ssh[0], args...), true, sshTimeout)
		<-r.retries
	}
	return conn, err
}
