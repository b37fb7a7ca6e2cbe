// Package live is how commands find and call the process that owns a sandbox. Each
// owner keeps a locked record and a socket in the state folder, which no sandbox can see.
package live

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/printable"
)

// maxSandboxes is how many may be live before `start` refuses another.
const maxSandboxes = 256

const recordSuffix, socketSuffix = ".json", ".sock"

// Info describes a sandbox.
type Info struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	// Command is a run's, and empty for a sandbox that stays.
	Command   []string  `json:"command"`
	StartedAt time.Time `json:"startedAt"`
	// PID is the owner's.
	PID int `json:"pid"`
}

// Label is the name, or else the id.
func (i Info) Label() string { return printable.Line(cmp.Or(i.Name, i.ID)) }

// A Registry is the folder of the records. A record is an [Info], and then
// each notice that nobody has been shown, all as lines of JSON.
type Registry string

// In returns the registry in a state folder.
func In(stateDir string) Registry { return Registry(filepath.Join(stateDir, "sandboxes-v1")) }

func (r Registry) path(id, suffix string) string { return filepath.Join(string(r), id+suffix) }

// An Ended is a sandbox whose owner has gone, with what it still had to say.
type Ended struct {
	Info
	// Died says that its owner was killed.
	Died    bool
	Notices []string
}

// List returns the live sandboxes, the oldest first. It removes what is left of the others, which no later call returns.
func (r Registry) List() (alive []Info, ended []Ended, _ error) { return r.list(true) }

// Peek changes nothing. It finds no sandbox while another has ended, since [Registry.List] is then due.
func (r Registry) Peek(wanted string) (_ Info, found bool) {
	alive, ended, listErr := r.list(false)
	info, err := Choose(wanted, alive, nil)
	return info, err == nil && listErr == nil && len(ended) == 0
}

func (r Registry) list(tidies bool) (alive []Info, ended []Ended, _ error) {
	entries, err := os.ReadDir(string(r))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("cannot list the sandboxes: %w", err)
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		lock := flock.New(r.path(id, recordSuffix), flock.SetFlag(os.O_RDONLY))
		isFree, lockErr := lock.TryRLock()
		info, notices, ok := r.read(id)
		switch {
		case lockErr != nil:
		case !isFree && ok:
			alive = append(alive, info)
		case isFree && ok && !tidies:
			ended = append(ended, Ended{Info: info})
		case isFree && tidies && (ok || isOld(entry)) && os.Remove(lock.Path()) == nil:
			if died := os.Remove(r.path(id, socketSuffix)) == nil; ok {
				ended = append(ended, Ended{info, died, notices})
			}
		}
		lock.Close()
	}
	slices.SortFunc(alive, func(a, b Info) int { return a.StartedAt.Compare(b.StartedAt) })
	return alive, ended, nil
}

// isOld tells a record that was never written from one whose owner is about to lock it.
func isOld(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && time.Since(info.ModTime()) > time.Minute
}

func (r Registry) read(id string) (info Info, notices []string, ok bool) {
	content, _ := os.ReadFile(r.path(id, recordSuffix))
	values := json.NewDecoder(bytes.NewReader(content))
	if values.Decode(&info) != nil || info.ID != id {
		return info, nil, false
	}
	for next := ""; values.Decode(&next) == nil; {
		notices = append(notices, next)
	}
	return info, notices, true
}

// Choose finds the sandbox with that id, or the only one of that name.
func Choose(wanted string, alive []Info, ended []Ended) (Info, error) {
	var named []string
	var found Info
	for _, info := range alive {
		if info.ID == wanted {
			return info, nil
		} else if info.Name == wanted && wanted != "" {
			found, named = info, append(named, info.ID)
		}
	}
	gone := slices.IndexFunc(ended, func(e Ended) bool { return e.ID == wanted || e.Name == wanted && wanted != "" })
	switch {
	case len(named) == 1:
		return found, nil
	case len(named) > 1:
		return Info{}, fmt.Errorf("%d sandboxes are named %q; give one of their ids: %s", len(named), wanted, strings.Join(named, ", "))
	case gone >= 0 && ended[gone].Died:
		return Info{}, fmt.Errorf("the sandbox %q is gone, because its process was killed; start it again", wanted)
	case gone >= 0:
		return Info{}, fmt.Errorf("the sandbox %q has ended; start it again", wanted)
	default:
		return Info{}, fmt.Errorf("there is no live sandbox %q; see: egressbox ps", wanted)
	}
}
