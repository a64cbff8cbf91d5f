package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestByteOrderMarks(t *testing.T) {
	for _, content := range []string{"né", "\xef\xbb\xbfné", "\xff\xfen\x00\xe9\x00", "\xfe\xff\x00n\x00\xe9"} {
		if text, err := Read(write(t, content), 3); string(text) != "né" || err != nil {
			t.Errorf("%q: got %q, %v", content, text, err)
		}
	}
}

func TestErrorsNameTheFile(t *testing.T) {
	for _, path := range []string{write(t, "four"), filepath.Join(t.TempDir(), "missing"), t.TempDir()} {
		_, err := Read(path, 3)
		if fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
