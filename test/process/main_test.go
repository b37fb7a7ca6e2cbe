//go:build linux

// Package process_test holds that a command behaves in a sandbox as it does outside:
// its arguments, streams, signals and exit status.
package process_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// forEachLauncher adds the app back end to [testnet.ForEach].
func forEachLauncher(t *testing.T, test func(*testing.T, *testnet.User)) {
	testnet.ForEach(t, test)
	t.Run("app", func(t *testing.T) {
		t.Parallel()
		test(t, testnet.NewUser(t, testnet.Ordinary).WithBackend("app"))
	})
}

func shell(script string) []string { return []string{"run", "--", "sh", "-c", script} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
