package remote

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/launcher/internal/control"
	"github.com/polaunch/polaunch/launcher/internal/hosts"
)

func TestBootstrapSurvivesEveryLoginShell(t *testing.T) {
	if strings.ContainsAny(bootstrap, "'\\!\n") {
		t.Error("it holds a character that csh or fish reads inside single quotes")
	}
	if out, err := exec.Command("sh", "-n", "-c", bootstrap).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// shell stands in for ssh: it runs a login script, and then the command on this machine.
func shell(login string) []string { return []string{"sh", "-c", login + `; eval "$1"`} }

func TestTheBinaryIsCopiedOnce(t *testing.T) {
	cache, program := t.TempDir(), filepath.Join(t.TempDir(), "polaunch")
	const content = "#!/bin/sh\necho started as $0 $1 >&2\n"
	if err := os.WriteFile(program, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	file, _ := os.Open(program)
	defer file.Close()
	remote := &Remote{binary: func() (binary, error) { return binary{program, file, int64(len(content)), []byte{0xab}}, nil }}
	for range 2 {
		conn, err := remote.SSH(t.Context(), shell("printf 'Welcome'; export XDG_CACHE_HOME="+cache), hosts.Host{Name: "h"})
		if err != nil {
			t.Fatal(err)
		}
		<-conn.Link.(*process).exited
		if got, want := conn.Why(), "started as "+cache+"/polaunch/bin/ab/polaunch "+control.AgentCommand; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		conn.Close()
		_ = file.Close() // so a second copy would fail
	}
}

func TestFailuresAreNamed(t *testing.T) {
	for login, want := range map[string]string{
		"echo polaunch-system Plan9 mips; read -r x":      "it is plan9/mips",
		"echo 'Permission denied (publickey).' >&2; exit": "Permission denied (publickey).",
		"exit 9": "exit status 9",
	} {
		remote := &Remote{binary: func() (binary, error) { return binary{}, nil }}
		if _, err := remote.SSH(t.Context(), shell(login), hosts.Host{Name: "h"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyADropOrASilentFailureOfSSHIsRepeated(t *testing.T) {
	for login, want := range map[string]int{
		"exit 255": 3,
		"exit 1":   1,
		"echo 'Permission denied (publickey).' >&2; exit 255":                   1,
		"echo 'a wrapper has ended: exit status 255' >&2; exit 1":               1,
		"echo 'open failed; Connection closed by UNKNOWN port 1' >&2; exit 255": 1,
	} {
		tries := filepath.Join(t.TempDir(), "tries")
		remote := New()
		remote.binary = func() (binary, error) { return binary{}, nil }
		_, err := remote.SSH(t.Context(), shell("echo >> "+tries+"; "+login), hosts.Host{Name: "h"})
		if got, _ := os.ReadFile(tries); len(got) != want {
			t.Errorf("%s ran %d times, want %d: %v", login, len(got), want, err)
		}
	}
}

func TestAnSSHThatWasDroppedTriesAgain(t *testing.T) {
	flag := filepath.Join(t.TempDir(), "dropped")
	login := "[ -e " + flag + " ] || { touch " + flag + "; echo kex_exchange_identification: Connection closed by remote host >&2; exit; }; echo polaunch-system Plan9 mips; read -r x"
	remote := New()
	remote.binary = func() (binary, error) { return binary{}, nil }
	if _, err := remote.SSH(t.Context(), shell(login), hosts.Host{Name: "h"}); err == nil || !strings.Contains(err.Error(), "it is plan9") {
		t.Errorf("got %v", err)
	}
}
