//go:build linux

// Package system tests that what works outside a sandbox works inside, or that egressbox says why not.
package system

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func inside(u *testnet.User, script string, flags ...string) testnet.Result {
	return u.Run(append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
}

// start returns the id of a sandbox that stays until the test ends.
func start(t *testing.T, u *testnet.User, flags ...string) string {
	t.Helper()
	id := strings.TrimSpace(u.Run(append([]string{"start"}, flags...)...).WantStatus(0).Stdout)
	t.Cleanup(func() { u.Run("stop", id) })
	return id
}
