//go:build linux

// Package windowtest runs bash in a tmux of its own, so that a test sees the screen as a person would.
package windowtest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A Window is 100 columns by 40 lines.
type Window struct {
	t *testing.T
	// User is whose window it is.
	User *testnet.User
	tmux string
}

// Open returns at the shell's first prompt. A user has one window at a time.
func Open(t *testing.T, u *testnet.User) *Window {
	w := &Window{t: t, User: u.WithEnv("LC_ALL=C.UTF-8", "SHELL=/bin/sh"), tmux: testneed.Program(t, "tmux", "tmux")}
	w.Control("-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "40", `PS1='[outside $?]' HISTFILE= exec bash --norc`)
	t.Cleanup(func() { w.Control("kill-server") })
	w.Finish(0)
	return w
}

// Control runs a command of tmux's.
func (w *Window) Control(args ...string) string {
	w.t.Helper()
	return w.User.Exec(w.tmux, append([]string{"-u", "-S", w.User.Path("~/tmux.sock")}, args...)...).WantStatus(0).Stdout
}

// Press takes tmux's names of keys, such as C-c.
func (w *Window) Press(keys ...string) { w.Control(append([]string{"send-keys"}, keys...)...) }

// Enter types a line.
func (w *Window) Enter(line string) { w.Press(line, "Enter") }

// Await waits until the screen, without its trailing blanks, matches a regular expression.
func (w *Window) Await(pattern string) string {
	w.t.Helper()
	wanted := regexp.MustCompile("(?s)" + pattern)
	var screen string
	testkit.EventuallySucceeds(w.t, func() error {
		screen = strings.TrimRight(w.Control("capture-pane", "-p", "-J"), " \n")
		if !wanted.MatchString(screen) {
			return fmt.Errorf("nothing matches %q, and the screen shows:\n%s", pattern, screen)
		}
		return nil
	})
	return screen
}

// AwaitCard waits until the question about subject takes a key.
func (w *Window) AwaitCard(subject string) string {
	w.t.Helper()
	return w.Await(regexp.QuoteMeta(subject) + `[^✓✗]*┃ Press a key[^\n]*$`)
}

// Answer presses a key for the question about a host.
func (w *Window) Answer(target, key string) {
	w.t.Helper()
	w.AwaitCard("Host     " + target)
	w.Press(key)
}

// Finish waits for the outer shell's prompt, and returns the screen, which it clears.
func (w *Window) Finish(status int) string {
	w.t.Helper()
	screen := w.Await(fmt.Sprintf(`\[outside %d\]$`, status))
	w.Enter("clear; (exit 99)")
	w.Await(`^\[outside 99\]$`)
	return screen
}
