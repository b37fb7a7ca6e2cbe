//go:build linux

package approvals_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A window is bash in a tmux of its own, so that a test sees the screen as a person would.
type window struct {
	t    *testing.T
	user *testnet.User
	tmux string
}

func openWindow(t *testing.T, u *testnet.User) *window {
	w := &window{t: t, user: u.WithEnv("LC_ALL=C.UTF-8", "SHELL=/bin/sh"), tmux: testneed.Program(t, "tmux", "tmux")}
	w.control("-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "40", `PS1='[outside $?]' HISTFILE= exec bash --norc`)
	t.Cleanup(func() { w.control("kill-server") })
	w.finish(0)
	return w
}

func (w *window) control(args ...string) string {
	w.t.Helper()
	return w.user.Exec(w.tmux, append([]string{"-u", "-S", w.user.Path("~/tmux.sock")}, args...)...).WantStatus(0).Stdout
}

// press takes tmux's names of keys, such as C-c.
func (w *window) press(keys ...string) { w.control(append([]string{"send-keys"}, keys...)...) }

func (w *window) enter(line string) { w.press(line, "Enter") }

// await waits until the screen, without its trailing blanks, matches a regular expression.
func (w *window) await(pattern string) string {
	w.t.Helper()
	wanted := regexp.MustCompile("(?s)" + pattern)
	var screen string
	testkit.EventuallySucceeds(w.t, func() error {
		screen = strings.TrimRight(w.control("capture-pane", "-p", "-J"), " \n")
		if !wanted.MatchString(screen) {
			return fmt.Errorf("nothing matches %q, and the screen shows:\n%s", pattern, screen)
		}
		return nil
	})
	return screen
}

// awaitCard waits until the question about subject takes a key.
func (w *window) awaitCard(subject string) string {
	w.t.Helper()
	return w.await(regexp.QuoteMeta(subject) + `[^✓✗]*┃ Press a key[^\n]*$`)
}

func (w *window) answer(target, key string) {
	w.t.Helper()
	w.awaitCard("Host     " + target)
	w.press(key)
}

// finish waits for the outer shell's prompt, and returns the screen, which it clears.
func (w *window) finish(status int) string {
	w.t.Helper()
	screen := w.await(fmt.Sprintf(`\[outside %d\]$`, status))
	w.enter("clear; (exit 99)")
	w.await(`^\[outside 99\]$`)
	return screen
}
