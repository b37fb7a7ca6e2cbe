package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/fileview/cachestore"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// statusNotPruned says that something which was asked for has stayed.
const statusNotPruned = 1

func listCaches() ([]cachestore.Store, error) {
	folders, err := dirs.Find()
	if err != nil {
		return nil, err
	}
	return cachestore.List(folders)
}

// PrintCaches lists what each project keeps.
func PrintCaches(out io.Writer, asJSON bool) error {
	stores, err := listCaches()
	if err != nil {
		return err
	} else if asJSON {
		return json.NewEncoder(printable.JSON(out)).Encode(stores)
	}
	var text strings.Builder
	var total int64
	for _, store := range stores {
		use := "in use"
		if !store.IsInUse {
			use = "last used " + store.LastUsed.Format(time.DateOnly)
		}
		if total += store.Size; len(store.Parts) == 0 {
			continue
		}
		fmt.Fprintf(&text, "%9s  %s, %s, id %s\n", formatSize(store.Size), describeStore(store), use, store.ID)
		for _, part := range store.Parts {
			line := part.Path
			if len(part.DataPaths) > 0 {
				line += " (data)"
			}
			if part.IsPartial {
				line += " (not all of it could be measured)"
			}
			fmt.Fprintf(&text, "%9s    %s\n", formatSize(part.Size), printable.Line(line))
		}
	}
	_, err = fmt.Fprintf(out, "%s%9s  in all\n", text.String(), formatSize(total))
	return err
}

func describeStore(s cachestore.Store) string {
	text := printable.Line(cmp.Or(s.Project, "an unknown project"))
	if s.IsGone {
		text += " (gone)"
	}
	if s.IsConfined {
		text += " (read-only and overlay runs)"
	}
	if s.IsSetAside {
		text += " (set aside)"
	}
	return text
}

func formatSize(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 999.95; unit++ {
		size /= 1000
	}
	if unit == 0 {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %cB", size, " kMGTPE"[unit])
}

// A Pruning says which stores to remove. The zero value takes those that are set aside, or whose project is gone.
type Pruning struct {
	// Named are projects' folders and stores' ids.
	Named              []string
	OlderThan          time.Duration
	All, Force, DryRun bool
}

func isNamed(store cachestore.Store, name string) bool {
	path, err := filepath.Abs(name)
	return store.ID == name || err == nil && name != "" && strings.HasPrefix(store.ID, hosttrust.Digest(hosttrust.Resolve(path).Path))
}

func (p Pruning) takes(store cachestore.Store) bool {
	switch {
	case p.OlderThan > 0 && time.Since(store.LastUsed) < p.OlderThan:
		return false
	case len(p.Named) > 0:
		return slices.ContainsFunc(p.Named, func(name string) bool { return isNamed(store, name) })
	default:
		return p.All || p.OlderThan > 0 || store.IsGone || store.IsSetAside
	}
}

// mentions passes over an empty store, as the list does. Every run leaves one, even outside a project.
func (p Pruning) mentions(store cachestore.Store) bool {
	return len(store.Parts) > 0 || len(p.Named) > 0
}

func (p Pruning) howToTakeMore() string {
	switch {
	case p.OlderThan > 0:
		return ": nothing has gone unused for that long; see: egressbox cache list"
	case p.All:
		return ""
	default:
		return "; to take more, give a project, --older-than or --all"
	}
}

// Run names each store that goes, and through warn each that was chosen and stays.
func (p Pruning) Run(out io.Writer, warn func(string)) (status int, _ error) {
	stores, err := listCaches()
	if err != nil {
		return 0, err
	}
	for _, name := range p.Named {
		if !slices.ContainsFunc(stores, func(store cachestore.Store) bool { return isNamed(store, name) }) {
			return 0, fmt.Errorf("nothing is kept for %q, so nothing was removed; give a project's folder or an id from: egressbox cache list", name)
		}
	}
	verb, remove := "removed", cachestore.Store.Remove
	if p.DryRun {
		verb, remove = "would remove", cachestore.Store.CheckRemoval
	}
	chosen := slices.DeleteFunc(stores, func(store cachestore.Store) bool { return !p.takes(store) })
	if !slices.ContainsFunc(chosen, p.mentions) {
		warn("nothing to remove" + p.howToTakeMore())
	}
	for _, store := range chosen {
		what := fmt.Sprintf("%s of %s", formatSize(store.Size), describeStore(store))
		err := remove(store, p.Force)
		_, holdsData := errors.AsType[*cachestore.DataError](err)
		switch data := store.DataPaths(); {
		case !p.mentions(store) && (err == nil || errors.Is(err, cachestore.ErrInUse)):
		case holdsData:
			warn(fmt.Sprintf("left %s: %v; to remove that too: egressbox cache prune --force %s", what, err, store.ID))
		case errors.Is(err, cachestore.ErrInUse):
			warn(fmt.Sprintf("left %s: %v; see: egressbox ps", what, err))
		case err != nil:
			warn(fmt.Sprintf("cannot remove %s: %v", what, err))
			status = statusNotPruned
		case len(data) > 0:
			fmt.Fprintf(out, "%s %s, with %s\n", verb, what, printable.Line(strings.Join(data, ", ")))
		default:
			fmt.Fprintf(out, "%s %s\n", verb, what)
		}
		if err != nil && len(p.Named) > 0 {
			status = statusNotPruned
		}
	}
	return status, nil
}
