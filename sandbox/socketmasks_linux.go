package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Where Landlock cannot close the host's sockets, those that are bound at launch get a mask.

// errUnmasked ends a bwrap that was started before the search had found sockets.
var errUnmasked = errors.New("the host's sockets have no masks yet")

// A socketMask covers a socket, or a folder that cannot be searched for one.
type socketMask struct {
	kind MountKind
	path string // in the view
	bind int    // the index of the mount that shows it
}

// socketMasks come from a search that runs beside the launcher's start, so that a launch with nothing to mask does not wait for it.
type socketMasks struct {
	search chan error   // nil once it has been waited for
	found  []socketMask // the search's own, until it ends
	known  []socketMask
	err    error
}

func startSocketSearch(plan Plan) *socketMasks {
	masks := new(socketMasks)
	if !plan.AllSockets && whySocketsStayOpen(plan) != "" {
		ended := make(chan error, 1)
		masks.search = ended
		go func() {
			var err error
			masks.found, err = findHostSockets(plan)
			ended <- err
		}()
	}
	return masks
}

func (m *socketMasks) wait(cancel <-chan struct{}) error {
	if m.search == nil {
		return m.err
	}
	var err error
	select {
	case err = <-m.search:
		m.known = m.found
	case <-cancel:
		return errCanceled
	case <-time.After(launchTimeout):
		err = fmt.Errorf("it took more than %v; look for a dead network mount", launchTimeout)
	}
	if m.search = nil; err != nil {
		m.err = fmt.Errorf("cannot find the host's Unix sockets, to close them: %w; network.allowAllUnixSockets leaves them open", err)
	}
	return m.err
}

// addTo returns the plan's mounts with the known masks. The built-in launcher gets the sockets apart.
func (m *socketMasks) addTo(plan Plan, backend Backend) (mounts []Mount, sockets []string) {
	planned := plan.Mounts
	if len(m.known) == 0 {
		return planned, nil
	}
	// A mount point cannot be renamed. Or a run could move a socket's folder to where the next search does not look.
	pins := map[int][]string{}
	for _, mask := range m.known {
		if bind := planned[mask.bind]; bind.Kind == Writable {
			for folder := path.Dir(mask.path); len(folder) > len(bind.Path); folder = path.Dir(folder) {
				pins[mask.bind] = append(pins[mask.bind], folder)
			}
		}
	}
	for i, mount := range planned {
		mounts = append(mounts, mount)
		slices.Sort(pins[i])
		for _, folder := range slices.Compact(pins[i]) {
			mounts = append(mounts, Mount{Kind: Writable, Path: folder, Source: rebase(folder, mount.Path, mount.Source)})
		}
		// Covered pins still hold, and rename works across them. But a nested sandbox could leave them behind.
		if len(pins[i]) > 0 && !plan.NestedNamespaces {
			mounts = append(mounts, mount)
		}
	}
	for _, mask := range slices.Backward(m.known) {
		if backend == Builtin && mask.kind == HiddenFile {
			sockets = append(sockets, mask.path)
		} else {
			mounts = append(mounts, Mount{Kind: mask.kind, Path: mask.path})
		}
	}
	return mounts, sockets
}

// forgetGone drops the masks of sockets that have gone since the search, and reports whether there were any.
// bwrap makes an empty file in the place of such a socket, which would keep its server from binding again.
func (m *socketMasks) forgetGone(planned []Mount, backend Backend) bool {
	before := len(m.known)
	m.known = slices.DeleteFunc(m.known, func(mask socketMask) bool {
		bind := planned[mask.bind]
		folder, base := path.Split(rebase(mask.path, bind.Path, bind.Source))
		parent, err := openWithoutLinks(folder)
		if err != nil {
			return errors.Is(err, unix.ENOENT)
		}
		defer unix.Close(parent)
		var file unix.Stat_t
		if err := unix.Fstatat(parent, base, &file, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return errors.Is(err, unix.ENOENT)
		}
		isLeftOver := backend == Bwrap && bind.Kind == Writable && file.Mode&unix.S_IFMT == unix.S_IFREG && file.Size == 0
		return isLeftOver && unix.Unlinkat(parent, base, 0) == nil
	})
	return len(m.known) < before
}
