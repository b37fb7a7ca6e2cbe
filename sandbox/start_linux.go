package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/bridge"
)

const descriptorFolder = "/proc/self/fd"

// executable is right even if the program's file is gone, as under `go run`.
func executable() (string, error) { return "/proc/self/exe", nil }

func openConfined(plan Plan, options Options) (*Sandbox, error) {
	var backends []Backend
	switch options.Backend {
	case Auto, "":
		backends = []Backend{Bwrap, Builtin}
		// bwrap unlinks its generated files, and then no inner sandbox can mount over them.
		if plan.NestedNamespaces || len(plan.Mounts) > manyMounts {
			slices.Reverse(backends)
		}
	case Bwrap, Builtin:
		backends = []Backend{options.Backend}
	default:
		return nil, fmt.Errorf("the %s back end does not run on Linux; use auto, bwrap or builtin", options.Backend)
	}
	var failures []failure
	sockets := startSocketSearch(plan)
	for i := 0; i < len(backends); i++ {
		backend := backends[i]
		box, committed, err := openInNamespaces(backend, plan, sockets, options)
		if !committed && refusesHostname(err) {
			plan = plan.withOwnHostname()
			box, committed, err = openInNamespaces(backend, plan, sockets, options)
		}
		if errors.Is(err, errUnmasked) {
			// Last, because bwrap would make a file in the place of a socket that has just gone.
			backends = append(backends, Bwrap)
			continue
		}
		if someWent := sockets.forgetGone(plan.Mounts, backend); someWent && err != nil && !committed && !options.isCanceled() {
			i-- // a mount may have failed only because its folder had gone
			continue
		}
		if err == nil && len(failures) > 0 && failures[0].backend == Bwrap && !errors.Is(failures[0].err, errNoBwrap) {
			box.PassedOver = failures[0].err
		}
		if err == nil || committed {
			return box, err
		}
		if options.isCanceled() {
			return nil, errCanceled
		}
		failures = append(failures, failure{backend, err})
	}
	return nil, explain(failures, readHostFacts())
}

// openInNamespaces reports as committed an attempt in which init has confined itself. No other back end would do better.
func openInNamespaces(backend Backend, plan Plan, sockets *socketMasks, options Options) (_ *Sandbox, committed bool, _ error) {
	// A discarded bwrap could still be clearing an overlay's work folder under the next launcher.
	if slices.ContainsFunc(plan.Mounts, func(m Mount) bool { return m.Kind == Overlay }) {
		if err := sockets.wait(options.Cancel); err != nil {
			return nil, true, err
		}
	}
	inArguments := len(sockets.known)
	if backend == Bwrap {
		plan.Mounts, _ = sockets.addTo(plan, Bwrap)
	}
	request := setup{Backend: backend, Plan: plan, Folders: options.OpenFolders, Devices: plan.deviceNodes()}
	if options.Terminal != nil {
		var err error
		if request.Console, err = pathOf(int(options.Terminal.Fd())); err != nil {
			return nil, false, err
		}
	}
	start := startBuiltin
	if backend == Bwrap {
		start = func() (*launcher, error) { return startBwrap(request, options) }
	}
	started, err := start()
	if err != nil {
		return nil, false, err
	}
	defer started.folders.Close()
	box, hostEnd := newSandbox(backend, plan, options), started.bridge
	box.process = started.process

	if err = sockets.wait(options.Cancel); err == nil && backend == Bwrap && len(sockets.known) > inArguments {
		err = errUnmasked
	}
	if err != nil {
		started.discard()
		return nil, !errors.Is(err, errUnmasked), err
	}

	deadline := time.Now().Add(launchTimeout)
	if backend == Bwrap {
		request.Expected, err = expectations(plan.Mounts)
		request.Plan.Mounts = nil
	} else {
		request.Plan.Mounts, request.Masked = sockets.addTo(plan, Builtin)
	}
	if err == nil {
		err = errors.Join(box.process.control.SetDeadline(deadline), hostEnd.SetDeadline(deadline), sendRequest(box.process.control, &request))
	}
	if err != nil {
		hostEnd.Close()
		return nil, false, box.process.abandon(err)
	}
	if box.Network, err = acceptUnlessCanceled(hostEnd, options); err != nil {
		return nil, false, box.process.abandon(err)
	}
	if box.Gaps, err = box.process.awaitReady(plan.Watched, options.Dropped); err != nil {
		box.Network.Close()
		told, _ := errors.AsType[report](err)
		return nil, told.kind != reportNotConfined, box.process.abandon(err)
	}
	adviseOnNesting(box.Gaps, options.Backend)
	box.Folders = receiveFolders(started.folders, options.OpenFolders)
	return box, true, nil
}

func acceptUnlessCanceled(hostEnd *net.UnixConn, options Options) (*bridge.Network, error) {
	accepted := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-options.Cancel:
			hostEnd.Close()
		case <-accepted:
		}
	})
	network, err := bridge.Accept(hostEnd, options.HostPorts)
	close(accepted)
	watching.Wait()
	if err == nil && options.isCanceled() {
		network.Close()
		return nil, errCanceled
	}
	return network, err
}

func descriptorPath(fd int) string { return descriptorFolder + "/" + strconv.Itoa(fd) }

func pathOf(fd int) (string, error) { return os.Readlink(descriptorPath(fd)) }

// splitAtRoot parts the mounts after the last one at /, which is where /dev and
// /proc have to be made.
func splitAtRoot(mounts []Mount) (before, after []Mount) {
	for i, mount := range slices.Backward(mounts) {
		if mount.Path == "/" {
			return mounts[:i+1], mounts[i+1:]
		}
	}
	return nil, mounts
}

// mustCoverProc reports whether parts of /proc have to be covered: root can write
// there with no capability, under whatever id a user namespace shows it. For
// anyone else the mounts would only cost time, and keep a nested sandbox from mounting /proc.
func mustCoverProc() bool {
	var settings unix.Stat_t
	return os.Geteuid() == 0 || unix.Stat("/proc/sys", &settings) != nil || int(settings.Uid) == os.Geteuid()
}

// rootsProcFolders hold settings of the host's hardware that uid 0 alone unlocks.
func rootsProcFolders() []string {
	if os.Geteuid() != 0 {
		return nil
	}
	return slices.DeleteFunc([]string{"/proc/acpi", "/proc/asound", "/proc/fs", "/proc/scsi"}, func(folder string) bool {
		_, err := os.Stat(folder)
		return errors.Is(err, os.ErrNotExist)
	})
}

func (p Plan) deviceNodes() (paths []string) {
	for _, mount := range p.Mounts {
		if !mount.isDevice() {
			continue
		}
		if info, err := os.Lstat(mount.Source); err == nil && info.Mode()&os.ModeDevice != 0 {
			paths = append(paths, mount.Path)
		}
	}
	return paths
}
