package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/wire"
)

// bootstrap is the one command that runs on a remote host. It names the system,
// learns the binary's hash, size and path, finds or fetches that binary, and
// becomes it. It is one line with no single quote, backslash or exclamation mark,
// so that every login shell hands it to sh unchanged.
const bootstrap = `echo polaunch-system $(uname -sm); read -r sum size && read -r same || exit 1; ` +
	`dir="${XDG_CACHE_HOME:-$HOME/.cache}/polaunch/bin/$sum"; bin="$dir/polaunch"; ` +
	`if [ -x "$bin" ]; then :; ` +
	`elif [ -x "$same" ] && [ "$(sha256sum 2>/dev/null < "$same")" = "$sum  -" ]; then bin="$same"; ` +
	`else mkdir -p "$dir" && part=$(mktemp "$dir/part.XXXXXX") || exit 1; echo polaunch-send; ` +
	`head -c "$size" > "$part" && [ $(wc -c < "$part") -eq "$size" ] && chmod 755 "$part" && ` +
	`{ [ -x "$bin" ] || mv "$part" "$bin"; }; rm -f "$part"; [ -x "$bin" ] || exit 1; fi; ` +
	`echo polaunch-ready; exec "$bin" ` + control.AgentCommand

// These failures of a start have a remedy of their own.
var (
	ErrNotInstalled = errors.New("is not installed on the launcher's machine")
	ErrPlatform     = errors.New("all hosts must be of one kind")
	ErrCopy         = errors.New("copy polaunch to its cache folder")
)

// Remote starts agents on other hosts.
type Remote struct {
	binary func() (binary, error)
	// retries has a place for each ssh that tries again.
	retries chan struct{}
}

type binary struct {
	path string
	file *os.File // held open, so that a rebuild does not change what is sent
	size int64
	sum  []byte
}

// New returns a Remote that reads this process's binary when first used.
func New() *Remote { return &Remote{sync.OnceValues(readBinary), make(chan struct{}, maxLogins)} }

func readBinary() (b binary, err error) {
	if b.path, err = os.Executable(); err != nil {
		return b, err
	}
	if b.file, err = os.Open(b.path); err != nil {
		return b, err
	}
	hash := sha256.New()
	b.size, err = io.Copy(hash, b.file)
	b.sum = hash.Sum(nil)
	return b, err
}

// open runs [bootstrap] through a command. Unless that is ssh, the streams are taken to cross
// the network in the clear, and get TLS: they carry the job's secret and environment.
func (r *Remote) open(ctx context.Context, cmd *exec.Cmd, tied bool, timeout time.Duration) (*Conn, error) {
	p, err := start(cmd, tied)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Inputf("%s %w", cmd.Args[0], ErrNotInstalled)
	} else if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { p.end(0) })
	err = r.install(p, timeout)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		p.end(0)
		return nil, err
	}
	stream := wire.Lines(p.lines, p.stdin)
	if !isSSH(cmd.Args[0]) {
		stream = wire.Encrypt(stream, false)
	}
	p.Peer = wire.NewPeer(stream, nil)
	return &Conn{Link: p}, nil
}

// script is [bootstrap] for the command that carries it.
func script(carrier string) string {
	if isSSH(carrier) {
		return bootstrap
	}
	return "export " + control.EncryptVariable + "=1; " + bootstrap
}

// install is the launcher's half of [bootstrap].
func (r *Remote) install(p *process, timeout time.Duration) error {
	b, err := r.binary()
	if err != nil {
		return fmt.Errorf("read polaunch's own binary: %w", err)
	}
	words, err := p.expect(timeout)
	if err != nil {
		return err
	}
	if theirs, ours := platform(words[1:]), runtime.GOOS+"/"+runtime.GOARCH; theirs != ours {
		return fault.Inputf("it is %s, but this polaunch is built for %s; %w", theirs, ours, ErrPlatform)
	}
	fmt.Fprintf(p.stdin, "%x %d\n%s\n", b.sum, b.size, strings.ReplaceAll(b.path, "\n", ""))
	if words, err = p.expect(control.AnswerTimeout); err != nil || words[0] != "send" {
		return err
	}
	if _, err = io.Copy(stallingWriter{p.stdin}, io.NewSectionReader(b.file, 0, b.size)); err != nil {
		err = p.ended()
	} else {
		_, err = p.expect(control.AnswerTimeout)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCopy, err)
	}
	return nil
}

// expect returns the words of the script's next line, skipping a login's greetings.
func (p *process) expect(timeout time.Duration) ([]string, error) {
	_ = p.stdout.SetReadDeadline(time.Now().Add(timeout))
	defer func() { _ = p.stdout.SetReadDeadline(time.Time{}) }()
	for {
		line, err := p.lines.ReadString('\n')
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, fmt.Errorf("%s got no answer in %v; check that the host is up and lets you in without a prompt", p.cmd.Args[0], timeout)
		}
		if err != nil {
			return nil, p.ended()
		}
		for _, word := range []string{"system", "send", "ready"} {
			if _, rest, ok := strings.Cut(line, "polaunch-"+word); ok {
				return append([]string{word}, strings.Fields(rest)...), nil
			}
		}
	}
}

// platform turns the words of uname -sm into Go's name for the system.
func platform(uname []string) string {
	return strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(strings.Join(uname, "/")))
}

// stallingWriter lets a copy take as long as it needs, as long as it moves.
type stallingWriter struct{ pipe *os.File }

func (w stallingWriter) Write(p []byte) (int, error) {
	_ = w.pipe.SetWriteDeadline(time.Now().Add(control.AnswerTimeout))
	defer func() { _ = w.pipe.SetWriteDeadline(time.Time{}) }()
	return w.pipe.Write(p)
}
