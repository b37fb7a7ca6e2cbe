//go:build unix

package terminal

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

const shellPrompt = "READY> "

// A shell is an interactive bash on a real pty, with the test as its user.
type shell struct {
	t      *testing.T
	dir    string
	master *os.File
	// cues is held open, so that no reader meets its end and no cue is lost.
	cues   *os.File
	unread string
}

func newShell(t *testing.T) *shell {
	s := &shell{t: t, dir: t.TempDir()}
	must(0, os.Symlink(must(os.Executable()), filepath.Join(s.dir, "box")))
	must(0, unix.Mkfifo(filepath.Join(s.dir, "cue"), 0o600))
	s.cues = must(os.OpenFile(filepath.Join(s.dir, "cue"), os.O_RDWR, 0))
	cmd := exec.Command(testneed.Program(t, "bash", "bash"), "--norc", "--noprofile", "--noediting", "-i")
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + s.dir + ":" + os.Getenv("PATH"), "PS1=" + shellPrompt, "TERM=xterm", "NO_COLOR=1", "HISTFILE=", "GORACE=atexit_sleep_ms=0"}
	s.master = must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100}))
	t.Cleanup(func() {
		s.master.Close()
		s.cues.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.expect(shellPrompt)
	return s
}

func (s *shell) send(keys string) { must(s.master.WriteString(keys)) }

// run types a line, and skips its echo.
func (s *shell) run(line string) {
	s.t.Helper()
	s.send(line + "\r")
	s.expect(line + "\r\n")
}

// cue releases a command that waits in `read <cue`.
func (s *shell) cue() { must(s.cues.WriteString("\n")) }

// expect returns what came before text.
func (s *shell) expect(text string) string {
	s.t.Helper()
	buffer := make([]byte, chunkBytes)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if before, after, found := strings.Cut(s.unread, text); found {
			s.unread = after
			return before
		}
		if waitReady(tick, noFD, descriptor(s.master)) {
			n, _ := s.master.Read(buffer)
			s.unread += string(buffer[:n])
		}
	}
	s.t.Fatalf("waited for %q, and got %q", text, s.unread)
	return ""
}

// expectExactly fails if anything comes before text.
func (s *shell) expectExactly(text string) {
	s.t.Helper()
	if before := s.expect(text); before != "" {
		s.t.Fatalf("got %q before %q", before, text)
	}
}

// finish waits for the prompt, and checks the exit status and the terminal's modes.
func (s *shell) finish(status string) {
	s.t.Helper()
	s.expect(shellPrompt)
	if modes := must(getTermios(descriptor(s.master))); !isCooked(modes) || !mapsNewlines(modes) {
		s.t.Fatalf("the terminal was left as %+v", modes)
	}
	s.run("echo $?")
	s.expectExactly(status + "\r\n" + shellPrompt)
}
