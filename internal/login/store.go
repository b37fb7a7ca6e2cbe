// Package login keeps one sign-in for each coding agent outside every sandbox. The agent's
// own files hold placeholders. A [Keeper] swaps the tokens in on the wire, and renews them.
//
// Only `egressbox login` stores an account, so no run can change the one that others use.
// The host's own login is never read, since renewing a copy of it would end the original.
package login

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

const (
	formatVersion = 1
	maxRecordSize = 1 << 20
	lockRetry     = 10 * time.Millisecond
)

// A Store is where one agent's login is kept.
type Store struct{ agent, path string }

// In returns an agent's store in a state folder.
func In(stateDir, agent string) Store {
	return Store{agent, filepath.Join(stateDir, "logins-v1", agent+".json")}
}

type record struct {
	Version int `json:"version"`
	// Files are JSON objects, by the path that the preset gives.
	Files  map[string]seed.Object `json:"files"`
	Grants []*grant               `json:"grants"`
}

// load returns an empty record if nobody has signed in.
func (s Store) load() (record, error) {
	var stored record
	content, err := fsutil.ReadSmall(s.path, maxRecordSize)
	if fsutil.IsAbsent(err) {
		return stored, nil
	} else if err == nil && (json.Unmarshal(content, &stored) != nil || stored.Version != formatVersion) {
		err = fmt.Errorf("it is damaged, or from a later release; replace it with: egressbox login %s", s.agent)
	}
	if err != nil {
		return record{}, fmt.Errorf("cannot read the login in %s: %w", s.path, err)
	}
	return stored, nil
}

func (s Store) save(stored record) error {
	stored.Version = formatVersion
	content, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(s.path, content, 0o600)
}

// locked keeps two runs from spending one refresh token, which would end the login.
func (s Store) locked(ctx context.Context, work func() error) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	lock := flock.New(s.path + ".lock")
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Path(), err)
	}
	return work()
}

// Remove forgets the login, for live runs too, and reports whether there was one.
func (s Store) Remove(ctx context.Context) (existed bool, err error) {
	err = s.locked(ctx, func() error { return os.Remove(s.path) })
	if fsutil.IsAbsent(err) {
		return false, nil
	}
	return err == nil, err
}
