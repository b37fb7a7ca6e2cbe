package macos

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

var binary = os.Getenv("EGRESSBOX_TEST_BINARY")

func TestMain(m *testing.M) {
	if binary == "" {
		folder, err := os.MkdirTemp("", "egressbox-test-")
		var output []byte
		if err == nil {
			defer os.RemoveAll(folder)
			binary = filepath.Join(folder, "egressbox")
			output, err = exec.Command("go", "build", "-o", binary, "../../cmd/egressbox").CombinedOutput()
		}
		if err != nil {
			panic(fmt.Sprintf("cannot build egressbox: %v\n%s", err, output))
		}
	}
	m.Run()
}

// A user has a fresh home with a project in it, and no proxy variables.
type user struct {
	*testing.T
	home, project, path string
}

func newUser(t *testing.T) user {
	t.Parallel()
	home := t.TempDir()
	u := user{t, home, filepath.Join(home, "app"), "/usr/bin:/bin:/usr/sbin:/sbin"}
	u.write("app/main.go", "package main\n")
	return u
}

// with puts programs that macOS lacks, or has too old, first on PATH.
func (u user) with(programs ...string) user {
	u.Helper()
	for _, program := range programs {
		path, err := exec.LookPath(program)
		if err != nil {
			testneed.Missing(u.T, program+", which the macOS job in .github/workflows/ci.yml installs")
		}
		u.path = filepath.Dir(path) + ":" + u.path
	}
	return u
}

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) write(inHome, content string) {
	u.Helper()
	path := filepath.Join(u.home, inHome)
	u.must(os.MkdirAll(filepath.Dir(path), 0o700))
	u.must(os.WriteFile(path, []byte(content), 0o600))
}

func (u user) settings(content string) { u.write(".config/egressbox/sandbox.json", content) }

func (u user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.Context(), time.Minute)
	u.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.WaitDelay = u.project, time.Second
	cmd.Env = []string{"HOME=" + u.home, "PATH=" + u.path, "A_SECRET_TOKEN=hunter2"}
	return cmd
}

// script returns the arguments that run a script which stops at its first failure.
// In it, `no COMMAND` demands that the command fails.
func script(text string, flags ...string) []string {
	const prelude = `no() { if (eval "$1") >/dev/null 2>&1; then echo "allowed: $1" >&2; exit 1; fi; }` + "\n"
	return append(append([]string{"run"}, flags...), "--", "/bin/sh", "-exc", prelude+text)
}

// want runs egressbox, and returns its standard output.
func (u user) want(status int, args ...string) string {
	u.Helper()
	cmd := u.command(args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != status {
		u.Fatalf("%v, want status %d\n%s%s", err, status, output, &stderr)
	}
	return string(output)
}

// newServer listens on the host's loopback, and counts the connections that reach it.
func newServer(t *testing.T) (port string, reached *atomic.Int32) {
	reached = new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			reached.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return portOf(server.Listener), reached
}

func portOf(listener net.Listener) string { return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port) }
