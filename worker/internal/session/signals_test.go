package session

import (
	"syscall"
	"testing"
	"time"
)

func TestOnlyADeliberateSecondInterruptSkipsTheSave(t *testing.T) {
	var r Signals
	r.Orderly.Store(true)
	now := time.Now()
	if r.receive(syscall.SIGINT, now) || r.receive(syscall.SIGINT, now.Add(time.Millisecond)) || r.receive(syscall.SIGTERM, now.Add(time.Second)) {
		t.Error("the save was cut off")
	}
	if !r.receive(syscall.SIGINT, now.Add(time.Second)) {
		t.Error("a second Ctrl-C did nothing")
	}
}
