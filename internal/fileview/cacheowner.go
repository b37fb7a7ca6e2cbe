package fileview

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"mvdan.cc/sh/v3/syntax"

	"github.com/egressbox/egressbox/internal/fileview/cachestore"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// A folderID tells a folder from a later one at its path. It holds only what the
// file system assigns, and no device number, which a reboot can change.
type folderID struct {
	Inode uint64 `json:"inode,omitempty"`
	// Born is in nanoseconds since 1970.
	Born int64 `json:"born,omitempty"`
	// Handle stands in where there is no time of birth.
	Handle string `json:"handle,omitempty"`
}

// A cacheOwner is the project to which the caches stored for a path belong.
type cacheOwner struct {
	Folder folderID `json:"folder"`
	Git    folderID `json:"git,omitzero"`
}

func (v *View) ownerFile() string { return v.cacheStore + cachestore.OwnerSuffix }

func (v *View) cacheStores() []string {
	return []string{v.cacheStore, v.cacheStore + cachestore.ConfinedSuffix}
}

// recordedOwner returns the zero owner for a record that is damaged.
func (v *View) recordedOwner() (owner cacheOwner, isClaimed bool, _ error) {
	content, err := os.ReadFile(v.ownerFile())
	if fsutil.IsAbsent(err) {
		return owner, false, nil
	} else if json.Unmarshal(content, &owner) != nil {
		owner = cacheOwner{}
	}
	return owner, true, err
}

func findOwner(root, gitDir string) (owner cacheOwner, err error) {
	if owner.Folder, err = identify(root); err == nil && gitDir != "" {
		owner.Git, err = identify(gitDir)
	}
	return owner, err
}

// claimCaches sets aside what another project at this path has kept.
func (v *View) claimCaches() error {
	if v.root == "" {
		return nil
	}
	owner, err := findOwner(v.root, v.gitDir)
	if err != nil {
		return err
	}
	return v.recordOwner(owner, func(recorded cacheOwner, isClaimed bool) (bool, error) {
		if owner.Folder.Born == 0 && owner.Folder.Handle == "" {
			v.Notices = append(v.Notices, fmt.Sprintf("the file system does not say when %s was made, so another project at that path may get its caches; delete %s* before you put one there", v.root, v.cacheStore))
		}
		switch {
		case isClaimed && recorded == cacheOwner{Folder: owner.Folder} && v.predatesGit(owner):
		case !isClaimed && !v.wasMadeAfterLastUse(owner):
		default:
			return true, v.setCachesAside()
		}
		return true, nil
	})
}

// claimForNewRepository keeps the caches with a plain folder that this run made a repository.
func (v *View) claimForNewRepository() {
	if v.root == "" || v.gitDir != "" {
		return
	}
	gitDir := filepath.Join(v.root, ".git")
	if found, err := project.Find(v.root, v.dirs.Home); err != nil || found.CommonDir != gitDir {
		return
	}
	if owner, err := findOwner(v.root, gitDir); err == nil {
		// After a failure the next run judges for itself, and says what it does.
		_ = v.recordOwner(owner, func(recorded cacheOwner, _ bool) (bool, error) {
			return recorded == cacheOwner{Folder: owner.Folder}, nil
		})
	}
}

// recordOwner calls handOver, under a lock, if the record names another owner or none.
func (v *View) recordOwner(owner cacheOwner, handOver func(recorded cacheOwner, isClaimed bool) (agreed bool, _ error)) error {
	if recorded, isClaimed, err := v.recordedOwner(); err != nil || isClaimed && recorded == owner {
		return err
	}
	folder := filepath.Dir(v.cacheStore)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	recorded, isClaimed, err := v.recordedOwner()
	if err != nil || isClaimed && recorded == owner {
		return err
	}
	if agreed, err := handOver(recorded, isClaimed); err != nil || !agreed {
		return err
	}
	content, err := json.Marshal(owner)
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(v.ownerFile(), content, 0o600)
}

// predatesGit tells `git init` among the project's files from a clone into its emptied folder.
func (v *View) predatesGit(owner cacheOwner) bool {
	const enough = 256
	return owner.Git.Born == 0 || slices.ContainsFunc(firstNames(v.root, enough), func(name string) bool {
		id, err := identify(filepath.Join(v.root, name))
		return err == nil && id.Born < owner.Git.Born
	})
}

// wasMadeAfterLastUse judges caches with no recorded owner. A run on Linux sets the mode of those that it uses.
func (v *View) wasMadeAfterLastUse(owner cacheOwner) bool {
	var lastUse int64
	for _, cache := range v.storedCaches() {
		if info, err := os.Lstat(cache); err == nil {
			lastUse = max(lastUse, fsutil.ChangedAt(info).UnixNano())
		}
	}
	return owner.Folder.Born > lastUse || owner.Git.Born > lastUse && !v.predatesGit(owner)
}

func (v *View) storedCaches() (caches []string) {
	for _, store := range v.cacheStores() {
		for _, name := range firstNames(store, -1) {
			caches = append(caches, filepath.Join(store, name))
		}
	}
	return caches
}

func firstNames(path string, count int) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(count)
	return names
}

func (v *View) setCachesAside() error {
	mark := strings.ToLower(rand.Text()[:6])
	var undo []string
	for _, store := range v.cacheStores() {
		// Removal fails unless a folder is empty, and then there is nothing to tell.
		for _, name := range firstNames(store, -1) {
			_ = syscall.Rmdir(filepath.Join(store, name))
		}
		if err := syscall.Rmdir(store); err == nil || fsutil.IsAbsent(err) {
			continue
		}
		if err := errors.Join(os.Rename(store, store+".old-"+mark), os.Mkdir(store, 0o700)); err != nil {
			return err
		}
		undo = append(undo, fmt.Sprintf("mv %[1]s %[1]s.new-%[2]s && mv %[1]s.old-%[2]s %[1]s", filepath.Base(store), mark))
	}
	if undo != nil {
		v.Notices = append(v.Notices, fmt.Sprintf("%s is not the project that was at this path before, so it starts with empty caches, and an agent is signed out; "+
			"the old ones are set aside, and if it is the same project, this brings them back: (cd %s && %s)", v.root, shellWord(filepath.Dir(v.cacheStore)), strings.Join(undo, " && ")))
	}
	return nil
}

// shellWord quotes a path for a command that the user may paste.
func shellWord(path string) string {
	quoted, _ := syntax.Quote(path, syntax.LangBash) // it fails only for a NUL, which no path holds
	return quoted
}
