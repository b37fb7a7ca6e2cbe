package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"

	"github.com/egressbox/egressbox/bridge"
)

// confine runs in init, and returns the mounts to watch. Commands inherit all that it does.
func confine(requests *bufio.Reader, host io.Writer) ([]Watch, error) {
	// The host sets the network up while we do the rest.
	if err := bridge.Offer(os.NewFile(bridgeFD, "bridge")); err != nil {
		return nil, err
	}
	var request setup
	if err := receiveRequest(requests, &request); err != nil {
		return nil, err
	}
	return request.Plan.Watched, request.carryOut(host)
}

func (request setup) carryOut(host io.Writer) (err error) {
	if request.Backend == Builtin {
		err = buildView(request)
	} else {
		err = verifyMounts(request.Expected)
	}
	if err != nil {
		return err
	}
	if err := sendFolders(request.Folders); err != nil {
		return err
	}
	// Or ps would show the number of the descriptor that bwrap executed.
	_ = os.WriteFile("/proc/self/comm", []byte("egressbox-init"), 0)
	var gaps []report
	if err := protectDeviceNodes(request.Devices); err != nil {
		gaps = append(gaps, report{reportDevicesGap, err.Error()})
	}
	if request.Plan.NestedNamespaces && deniesCapabilities(ownAppArmorLabel()) {
		gaps = append(gaps, report{reportNestingGap, "nested sandboxes will fail, since bwrap's AppArmor profile denies them every capability"})
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("cannot drop privileges: %w", err)
	}
	if cause := whySocketsStayOpen(request.Plan); cause != "" {
		gaps = append(gaps, report{reportSocketsGap, cause})
	} else if err := closeHostSockets(request.Plan.Sockets); err != nil {
		return fmt.Errorf("cannot apply Landlock: %w", err)
	}
	if err := installSeccomp(request.Plan.NestedNamespaces); err != nil {
		return fmt.Errorf("cannot install the seccomp filter: %w", err)
	}
	for _, gap := range gaps {
		if err := gap.send(host); err != nil {
			return err
		}
	}
	return shieldFromSignals()
}

// protectDeviceNodes matters to root, who owns the host's nodes and could change their modes.
func protectDeviceNodes(granted []string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for _, node := range append(granted, deviceNodes...) {
		if err := unix.MountSetattr(unix.AT_FDCWD, node, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("the command can change the mode of the host's %s (%w); run it as an ordinary user", node, err)
		}
	}
	return nil
}

func dropPrivileges() error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	held := new([2]unix.CapUserData)
	if err := unix.Capget(header, &held[0]); err != nil {
		return err
	}
	if *held != [2]unix.CapUserData{} {
		for capability := uintptr(0); ; capability++ {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
				break
			} else if err != nil {
				return err
			}
		}
		// Emptying these sets empties the ambient one too.
		clear(held[:])
		if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(held)), 0); errno != 0 {
			return errno
		}
	}
	// Not dumpable: the command can neither trace init nor take its descriptors.
	return errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// whySocketsStayOpen says why Landlock cannot be used. Unless all are allowed, the sockets that are bound at launch then get masks.
func whySocketsStayOpen(plan Plan) string {
	const abiWithSockets = 9
	switch abi, _ := ll.LandlockGetABIVersion(); { // 0 or less where there is none
	case plan.AllSockets:
		return "all Unix sockets are allowed"
	case plan.NestedNamespaces:
		return "Landlock forbids the mounts that nested sandboxes make"
	case abi < abiWithSockets:
		return fmt.Sprintf("it takes Landlock ABI %d (Linux 7.1), and this kernel has ABI %d", abiWithSockets, max(abi, 0))
	default:
		return ""
	}
}

// closeHostSockets leaves open the granted sockets, and those made inside.
func closeHostSockets(granted []string) error {
	// Any ruleset refuses to move a file between folders unless that is granted.
	rules := []landlock.Rule{landlock.PathAccess(ll.AccessFSRefer, "/")}
	if len(granted) > 0 {
		rules = append(rules, landlock.PathAccess(ll.AccessFSResolveUnix, granted...).IgnoreIfMissing())
	}
	return landlock.Config{HandledAccessFS: ll.AccessFSResolveUnix | ll.AccessFSRefer}.RestrictPaths(rules...)
}

// shieldFromSignals removes Go's handlers. The kernel gives PID 1 only the
// signals that it handles, so a `kill 1` or a wide pkill inside does nothing.
func shieldFromSignals() error {
	const sigsetSize = 8
	var defaultAction [4]uintptr
	for _, number := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM} {
		if signal.Ignored(number) {
			continue // as under nohup; the command inherits that
		}
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize, 0, 0); errno != 0 {
			return os.NewSyscallError("rt_sigaction", errno)
		}
	}
	return nil
}
