//go:build linux

package workspace

import (
	"fmt"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestManyHiddenFolders(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteSettings(`{"filesystem": {"denyRead": ["*.key"], "globsMatchExistingOnly": true}}`)
	hide := func(count int) { outside(u, fmt.Sprintf("seq -f %%g.key %d | xargs mkdir -p", count)) }
	const script = `refused ls 1.key; refused ls 99.key; put open`

	hide(120)
	inside(u, script, "--backend=auto", "--verbose").WantStderr("sandbox on (builtin)")
	inside(u, script, "--backend=bwrap")
	hide(1600)
	inside(u, script, "--backend=auto")
	u.Run(runArgs(script, []string{"--backend=bwrap"})...).WantStatus(125).WantStderr("bwrap takes 9000", "--backend builtin")
	hide(10_000)
	u.Run(runArgs(script, nil)...).WantStatus(125).WantStderr("10000 is the most", "deny whole folders")
}
