package login

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

// Save stores the login that the agent has left in its files, which read returns by their paths under "~/".
// It reports whether egressbox holds the tokens; if not, the files hold a key.
func (k *Keeper) Save(ctx context.Context, read func(path string) (seed.Object, error)) (holdsTokens bool, err error) {
	files, all := map[string]seed.Object{}, []byte(nil)
	for path, wanted := range k.signIn.Files {
		members, err := read(path)
		if err != nil && !fsutil.IsAbsent(err) {
			return false, fmt.Errorf("%s: %w", path, err)
		}
		if len(wanted) > 0 {
			members = members.Only(wanted...)
		}
		if len(members) > 0 {
			files[path], all = members, append(all, seed.JSON(members)...)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	isUnused := func(g *grant) bool { return !bytes.Contains(all, []byte(marker+g.ID)) }
	received := slices.DeleteFunc(k.received, isUnused)
	if len(files) == 0 || len(received) == 0 && seed.Canonical(seed.JSON(files)) == seed.Canonical(seed.JSON(k.atLaunch.Files)) {
		return false, errors.New("it stored no new login")
	}
	return len(received) > 0, k.store.locked(ctx, func() error {
		stored, _ := k.store.load() // one that cannot be read gets replaced
		return k.store.save(record{Files: files, Grants: append(slices.DeleteFunc(stored.Grants, isUnused), received...)})
	})
}
