//go:build linux

// Package installs runs real package tools and git against servers on the far side.
package installs

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func wantNothingIn(t *testing.T, u *testnet.User, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if u.Exists(path) {
			t.Errorf("%s was made on the host", path)
		}
	}
}
