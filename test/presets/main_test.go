//go:build linux

// Package presets_test holds the agents' presets to their promises, with a shell in the agent's place.
// The real agents are in test/agents.
package presets_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// forBoth pairs each user with another back end.
func forBoth(t *testing.T, test func(*testing.T, *testnet.User)) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	for account, backend := range map[testnet.Account]testnet.Backend{testnet.Ordinary: testnet.Bwrap, testnet.Root: testnet.Builtin} {
		t.Run(string(account), func(t *testing.T) {
			t.Parallel()
			test(t, testnet.NewUserOnDisk(t, account).WithBackend(backend))
		})
	}
}

func inside(u *testnet.User, preset, script string, flags ...string) testnet.Result {
	return u.Run(append(append([]string{"run", "--preset", preset}, flags...), "--", "sh", "-ec", script)...)
}
