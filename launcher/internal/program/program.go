// Package program looks at a command on the host that is to run it: where the program is,
// which files it names, and whether it will look for PyTorch's store. It works in the
// process's own directory and PATH.
package program

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// maxScript is how much of a script is read.
const maxScript = 1 << 20

// Find looks a command's program up as a shell would, and returns its path.
func Find(command []string) (path string, err error) {
	name := command[0]
	path, err = exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return path, findScript(command)
	case errors.Is(err, exec.ErrNotFound):
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			return "", fmt.Errorf("the program %s is not on PATH; for the file in the working directory, write ./%[1]s", name)
		}
		return "", fmt.Errorf("the program %s is not on PATH", name)
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("the program %s does not exist", name)
	}
	return "", fmt.Errorf("the program %s cannot be run: %w", name, errors.Unwrap(err))
}

var pythonName = lazyregexp.New(`^(python|pypy)[0-9.]*t?$`)

// IsPython reports whether a word names a Python interpreter.
func IsPython(word string) bool { return pythonName().MatchString(filepath.Base(word)) }

// findScript looks for the file that Python is to run, which is the program to the user.
func findScript(command []string) error {
	args := command[1:]
	if len(args) > 0 && args[0] == "-u" {
		args = args[1:]
	}
	if !IsPython(command[0]) || len(args) == 0 || strings.HasPrefix(args[0], "-") || !strings.HasSuffix(args[0], ".py") {
		return nil
	}
	if _, err := os.Stat(args[0]); err != nil {
		return fmt.Errorf("the script %s must exist on every host: %w", args[0], errors.Unwrap(err))
	}
	return nil
}

// Command is a command as far as it can be known without running it.
type Command struct {
	// words are its own and those of the shell scripts that it runs, once each.
	words []string
	// text joins its words and its scripts, less their comments and docstrings.
	text string
}

const longString = `"""(?:\\.|[^\\])*?"""|'{3}(?:\\.|[^\\])*?'{3}`

var (
	shellWord    = lazyregexp.New(`[^\s'"=;&|()<>:,]+`)
	shellComment = lazyregexp.New(`(?m)^[ \t]*#.*`)
	// pythonComment also matches any other string, as group 1, since a # inside one begins no comment.
	pythonComment = lazyregexp.New(`(?ms)#[^\n]*|^\x{feff}?[ \t]*r?(?:` + longString + `)|(` + longString + `|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')`)
)

// Read follows a command into the scripts that it names.
func Read(command []string) Command {
	c := Command{text: strings.Join(command, " ")}
	c.add(command)
	c.add(moduleFiles(command))
	c.add(shellWord().FindAllString(strings.Join(command[1:], " "), maxWords))
	for i := 0; i < len(c.words); i++ { //nolint:intrange // the words grow
		if word := c.words[i]; i == 0 || isScript(word) {
			text := script(word, i == 0)
			if first, _, _ := strings.Cut(text, "\n"); filepath.Ext(word) == ".py" || strings.HasPrefix(first, "#!") && strings.Contains(first, "python") {
				c.text += "\n" + pythonComment().ReplaceAllString(text, "$1")
				_, text, _ = strings.Cut(first, "#!")
			} else {
				c.text += "\n" + shellComment().ReplaceAllString(text, "")
			}
			c.add(slices.DeleteFunc(shellWord().FindAllString(text, -1), func(w string) bool { return !isScript(w) && !IsPython(w) }))
		}
	}
	return c
}

// moduleFiles returns the file that python -m would run from the working directory, if there is one.
func moduleFiles(command []string) (files []string) {
	if i := slices.Index(command[:len(command)-1], "-m"); i > 0 && slices.ContainsFunc(command[:i], IsPython) {
		base := strings.ReplaceAll(command[i+1], ".", "/")
		files = []string{base + ".py", base + "/__main__.py"}
	}
	return slices.DeleteFunc(files, func(name string) bool { _, absent := os.Stat(name); return absent != nil })
}

// maxWords bounds the work on a command such as one with a folder's files for arguments.
const maxWords = 256

func (c *Command) add(words []string) {
	for _, word := range words {
		if len(c.words) < maxWords && !slices.Contains(c.words, word) {
			c.words = append(c.words, word)
		}
	}
}

func isScript(word string) bool {
	return slices.Contains([]string{".py", ".sh", ".bash"}, filepath.Ext(word))
}

// script returns a script's text. A program is a script only if it says so.
func script(path string, isProgram bool) string {
	if isProgram {
		path, _ = exec.LookPath(path)
	}
	f, _ := openRegular(path)
	if f == nil {
		return ""
	}
	defer f.Close()
	start := make([]byte, 2)
	_, _ = f.ReadAt(start, 0)
	if isProgram && string(start) != "#!" {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(f, maxScript))
	return string(text)
}

// openRegular leaves pipes and devices alone, since opening them has effects.
func openRegular(path string) (f *os.File, size int64) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0
	}
	f, _ = os.Open(path)
	return f, info.Size()
}

// Python reports whether the command runs Python, itself or through a script.
func (c Command) Python() bool {
	return slices.ContainsFunc(c.words, func(word string) bool { return IsPython(word) || filepath.Ext(word) == ".py" })
}

// ownStore matches a program that puts a store, or its port, where it likes.
var ownStore = lazyregexp.New(`MASTER_(PORT|ADDR)['"]\]\s*=[^=]|MASTER_PORT=|tcp://|TCPStore\(|USE_AGENT_STORE=False`)

// masterAddr matches a setting of that variable, with the start of its value as group 1.
var masterAddr = lazyregexp.New(`\bMASTER_ADDR=['"]?([\w.:$\x60-]+)`)

// JoinsStore reports whether the command would use a store that is served for it at MASTER_PORT of
// an address, or of all the host's if that is unspecified. PyTorch never serves one while it is told
// of the agent's, so in doubt the port is left to the program.
func (c Command) JoinsStore(at netip.Addr) bool {
	for _, set := range masterAddr().FindAllStringSubmatch(c.text, -1) {
		if !at.IsUnspecified() && strings.Replace(set[1], "localhost", "127.0.0.1", 1) != at.String() {
			return false
		}
	}
	usesPort := strings.Contains(c.text, "MASTER_PORT") && !strings.Contains(c.text, "torch")
	return c.Python() && !usesPort && !ownStore().MatchString(c.text)
}

// LinksMPI reports whether the program, or one that its arguments give by its path, is built with an MPI library.
func (c Command) LinksMPI() bool {
	return slices.ContainsFunc(c.words, func(word string) bool {
		if word != c.words[0] && !strings.Contains(word, "/") {
			return false
		}
		path, _ := exec.LookPath(word)
		f, _ := openRegular(path)
		if f == nil {
			return false
		}
		defer f.Close()
		binary, err := elf.NewFile(f)
		if err != nil {
			return false
		}
		libraries, _ := binary.ImportedLibraries()
		return slices.ContainsFunc(libraries, func(name string) bool { return strings.HasPrefix(name, "libmpi") })
	})
}
