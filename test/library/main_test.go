//go:build linux

// Package library_test uses package egressbox as a Go program would, with real clients in the test network.
package library_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// captured is a client that knows nothing of the proxy.
const captured = "env -i curl -fsS "

// asUser gives this process a new user's home, so its test cannot be parallel.
func asUser(t *testing.T) *testnet.User {
	t.Helper()
	testneed.Program(t, "curl", "curl")
	u := testnet.NewUser(t, testnet.Root)
	t.Setenv("HOME", u.Home)
	t.Chdir(u.Project)
	return u
}

func start(t *testing.T, config egressbox.Config) *egressbox.Sandbox {
	t.Helper()
	box, err := egressbox.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return box
}

// shell runs a script in a new sandbox.
func shell(t *testing.T, config egressbox.Config, script string) (string, error) {
	t.Helper()
	output, err := start(t, config).Command(t.Context(), "sh", "-c", script).CombinedOutput()
	return string(output), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A transcript collects lines from any goroutine.
type transcript struct {
	mu    sync.Mutex
	lines []string
}

func (tr *transcript) add(line string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.lines = append(tr.lines, line)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return strings.Join(tr.lines, "\n")
}
