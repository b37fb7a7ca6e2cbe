//go:build linux

package workspace

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestWhatTheUserCannotReadDoesNotSpoilAnOverlay(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		if u.Account == testnet.Root {
			return // nothing is locked to root
		}
		t.Cleanup(func() { outside(u, "chmod -R u+rwx .") })
		u.WriteSettings(`{"filesystem": {"denyRead": ["denied*/in/key", "key"], "denyWrite": ["kept*/in/key", "kept"], "globsMatchExistingOnly": true}}`)
		outside(u, `for mode in 000 311 644; do for each in denied kept free; do mkdir -p $each$mode/in; echo `+secret+` >$each$mode/in/key; chmod $mode $each$mode; done; done
			echo `+secret+` | tee key >kept; chmod 0 key kept`)
		plain := `{"filesystem": {"denyRead": ["denied000/in/key", "denied311/in/key", "denied644/in/key", "key"], "denyWrite": ["kept000/in/key", "kept311/in/key", "kept644/in/key", "kept"]}}`
		for range 2 {
			for _, flag := range []string{"--overlay", "--overlay-copy"} {
				inside(u, `refused cat denied311/in/key; refused put kept311/in/key; put new`, flag).WantStderr("denied311 cannot be listed", "(1 new)")
				u.Run("changes", "apply").WantStatus(0)
				outside(u, "rm new")
			}
			u.WriteSettings(plain)
		}

		inside(u, `for each in free000 free311 free644; do mkdir -p $each/in; put $each/in/key; done; put new`, "--overlay-copy")
		u.Run("changes", "diff").WantStatus(0).WantAbsent(secret)
		u.Run("changes", "apply").WantStatus(1).WantStderr("free311/in/key [blocked: in a folder of the project that you cannot read]")
		u.Run("changes", "apply", "--skip-blocked").WantStatus(0)
		outside(u, `test -e new; chmod 700 free*; same "$(cat free*/in/key | uniq)" `+secret)
	})
}
