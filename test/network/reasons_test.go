//go:build linux

package network_test

import (
	"fmt"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// An agent's model reads what the client prints, and not egressbox's own line.
func TestClientsPrintWhyTheyWereBlocked(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	testneed.Program(t, "ssh", "openssh-client")
	u, other, judged := newUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	u.WriteSettings(fmt.Sprintf(`{"network": {"requests": [{"host": %q, "path": "/private", "decision": "deny"}]}}`, judged.Name))
	b := start(t, u, "-q", "--allow", judged.Name)
	const python = `python3 -S -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode(), end="")' `
	remedy, address := "egressbox allow "+other.Name, other.IPv4.String()

	b.wantFailure(python+"https://"+other.Name, "Tunnel connection failed: 403", "not on the allowlist", remedy)
	b.wantFailure(python+"http://"+other.Name, "HTTP Error 403", remedy)
	b.wantFailure("git ls-remote http://"+other.Name+"/repo", remedy)
	b.wantFailure("git ls-remote git@"+address+":repo", "egressbox allow "+address+":22")
	b.wantFailure(byCapture.curl+address+":8080", "egressbox allow "+address+":8080")
	b.wantFailure(byCapture.curl+"https://"+address, "access denied")
	other.WantUntouched()

	b.wantFailure(python+"https://"+judged.Name+"/private", "HTTP Error 403: Forbidden (egressbox policy: ")
	b.wantOutput(python+"https://"+judged.Name+"/public", testnet.Greeting)
}
