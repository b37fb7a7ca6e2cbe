package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"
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
func (m *socketMasks) addTo(planned []Mount, backend Backend) (mounts []Mount, sockets []string) {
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
