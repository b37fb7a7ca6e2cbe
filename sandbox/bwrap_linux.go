package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// bwrap reads the whole table of mounts again for each one that it makes, and takes
// at most 9,000 arguments, of which a mount needs up to six.
const (
	manyMounts        = 100
	maxBwrapMounts    = 2000
	maxBwrapArguments = 9000
)

const fewerMounts = "use --backend builtin, or deny whole folders instead of many files"

var errNoBwrap = hosttrust.ErrNotFound

func findBwrap(plan Plan, untrusted func(path string) bool) (string, error) {
	host := hosttrust.Host{Environ: os.Environ(), Writable: func(path string) bool {
		return untrusted != nil && untrusted(path) ||
			slices.ContainsFunc(plan.Mounts, func(m Mount) bool { return m.Kind == Writable && fsutil.Within(path, m.Source) })
	}}
	program, err := host.Find("bwrap")
	if errors.Is(err, hosttrust.ErrWritable) {
		err = fmt.Errorf("%w, except that %w", errNoBwrap, err)
	}
	return program, err
}

func startBwrap(request setup, options Options) (*launcher, error) {
	program, err := findBwrap(request.Plan, options.Untrusted)
	if err != nil {
		return nil, err
	}
	if count := len(request.Plan.Mounts); count > maxBwrapMounts {
		return nil, fmt.Errorf("the file rules need %d mounts, and %d is the most under bwrap; %s", count, maxBwrapMounts, fewerMounts)
	}
	args, contents, err := bwrapArguments(request)
	if err != nil {
		return nil, err
	}
	if count := len(args) + len(initCommand()); count > maxBwrapArguments {
		return nil, fmt.Errorf("the file rules need %d arguments, and bwrap takes %d; %s", count, maxBwrapArguments, fewerMounts)
	}
	if started := useStandby(Bwrap, func(s *standby) bool { return s.feedBwrap(program, args, contents) }); started != nil {
		return started, nil
	}
	var files []*os.File
	for _, content := range contents {
		file, err := memoryFile(content)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		files = append(files, file)
	}
	started, err := spawnBwrap(program, args, files)
	if errors.Is(err, unix.E2BIG) {
		err = fmt.Errorf("the paths of the file rules are too long for bwrap's command line; %s", fewerMounts)
	}
	return started, err
}

// initCommand ends bwrap's arguments. Our own file may be hidden inside, so bwrap executes a descriptor.
func initCommand() []string { return []string{"--", descriptorPath(executableFD), initArgument} }

// spawnBwrap passes the files on from firstDataFD.
func spawnBwrap(program string, args []string, files []*os.File) (*launcher, error) {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	argv := slices.Concat([]string{program}, args, initCommand())
	// No Pdeathsig: killed just after its fork, bwrap would leave its child waiting
	// for ever. Until --die-with-parent is armed, init sees our end by its socket.
	return spawnLauncher(argv, &syscall.SysProcAttr{}, append([]*os.File{self}, files...)...)
}

func memoryFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("generated", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "generated")
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// bwrapArguments renders the plan. The contents belong on the descriptors from
// firstDataFD on. Every option is in bwrap 0.5, except --overlay (0.11).
func bwrapArguments(request setup) (args []string, contents [][]byte, err error) {
	var r bwrapRendering
	r.add("--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try")
	r.add("--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
	if os.Geteuid() == 0 {
		// For init alone, which drops them once it has made the device nodes read-only.
		r.add("--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP")
	}
	if request.Plan.changesHostname() {
		r.add("--hostname", request.Plan.Hostname)
	}
	before, after := splitAtRoot(request.Plan.Mounts)
	if err := r.addMounts(before); err != nil {
		return nil, nil, err
	}
	r.add("--dev", "/dev", "--proc", "/proc")
	if request.Console != "" {
		// ttyname finds the terminal there.
		r.add("--dev-bind", request.Console, "/dev/console")
	}
	if mustCoverProc() {
		for _, folder := range append(rootsProcFolders(), "/proc/sys") {
			r.add("--ro-bind", folder, folder)
		}
	}
	if err := r.addMounts(after); err != nil {
		return nil, nil, err
	}
	if len(before) == 0 {
		r.add("--remount-ro", "/")
	}
	return r.args, r.contents, nil
}

type bwrapRendering struct {
	args     []string
	contents [][]byte
}

func (r *bwrapRendering) add(args ...string) { r.args = append(r.args, args...) }

func (r *bwrapRendering) addMounts(mounts []Mount) error {
	for _, mount := range mounts {
		switch mount.Kind {
		case ReadOnly:
			r.add("--ro-bind", mount.Source, mount.Path)
		case Writable:
			if mount.isDevice() {
				r.add("--dev-bind", mount.Source, mount.Path)
			} else {
				r.add("--bind", mount.Source, mount.Path)
			}
		case Scratch:
			r.add("--tmpfs", mount.Path)
		case HiddenFolder:
			r.add("--perms", "0000", "--tmpfs", mount.Path, "--remount-ro", mount.Path)
		case HiddenFile:
			// The mount disables devices, so opening it is refused.
			r.add("--ro-bind", os.DevNull, mount.Path)
		case Generated:
			r.add("--perms", "0444", "--ro-bind-data", strconv.Itoa(firstDataFD+len(r.contents)), mount.Path)
			r.contents = append(r.contents, mount.Content)
		case Symlink:
			r.add("--symlink", mount.Source, mount.Path)
		case Overlay:
			r.add("--overlay-src", mount.Source, "--overlay", mount.Upper, mount.Work, mount.Path)
		default:
			return fmt.Errorf("cannot make a mount of kind %q", mount.Kind)
		}
	}
	return nil
}
