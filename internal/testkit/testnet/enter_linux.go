package testnet

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const (
	stageInit  = "init"  // process 1: makes the file systems, then reaps
	stageTests = "tests" // makes the network, then runs the tests
	stageChild = "child" // a test has started the test binary as a helper
)

// enter returns in the process that is to run the tests. The stages before it exit in here.
func enter(options Options) error {
	// The stages replace /etc, so a stray variable must not start one on the real machine.
	switch stage := os.Getenv(stageVariable); {
	case stage == stageInit && os.Getpid() == 1:
		exit(runInit())
	case stage == stageTests && os.Getppid() == 1 && isInside():
		if err := errors.Join(os.Setenv(stageVariable, stageChild), installAuthority(), makeNetwork(options)); err != nil {
			exit(0, err)
		}
		return nil
	case stage != "":
		return errors.New("the network belongs to the parent process")
	}
	return launch()
}

func isInside() bool {
	_, err := os.Stat(filepath.Dir(binaryPath))
	return err == nil
}

// exit skips the race detector's pause at exit, and the report of coverage that this stage does not have.
func exit(status int, err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "testnet:", err)
		status = 1
	}
	syscall.Exit(status)
}

func again(env []string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: os.Args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// launch returns only if the namespaces cannot be made.
func launch() error {
	cmd := again(append(cleanEnvironment(), stageVariable+"="+stageInit, "PATH="+toolPath()))
	if binary, err := openBinary(); err != nil {
		cmd.Env = append(cmd.Env, fmt.Sprintf("%s=%.8000s", buildVariable, err))
	} else {
		defer binary.Close()
		cmd.ExtraFiles = []*os.File{binary}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:                 syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings:                idMappings("/proc/self/uid_map", os.Geteuid()),
		GidMappings:                idMappings("/proc/self/gid_map", os.Getegid()),
		GidMappingsEnableSetgroups: UsersAreDistinct(),
		Pdeathsig:                  syscall.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make user namespaces: %w", err)
	}
	_ = cmd.Wait() // the status says it all
	exit(exitStatus(cmd.ProcessState), nil)
	return nil
}

// idMappings keeps the ids as they are for root. Anyone else may map only their own, to 0.
func idMappings(path string, own int) []syscall.SysProcIDMap {
	if !UsersAreDistinct() {
		return []syscall.SysProcIDMap{{ContainerID: 0, HostID: own, Size: 1}}
	}
	var mappings []syscall.SysProcIDMap
	for _, ids := range readIDRanges(path) {
		// With every id mapped, crun would take this for the first user namespace, and try to make device nodes.
		mappings = append(mappings, syscall.SysProcIDMap{ContainerID: ids.first, HostID: ids.first, Size: min(ids.count, math.MaxInt32)})
	}
	return mappings
}

// openBinary returns egressbox as an open file, so that no build stays on disk.
func openBinary() (*os.File, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return os.Open(path)
	}
	dir, err := os.MkdirTemp("", "egressbox-build")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "egressbox")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", path, "github.com/egressbox/egressbox/cmd/egressbox")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, output)
	}
	return os.Open(path)
}

// cleanEnvironment drops what would send the tests' own clients to a proxy or another trust store.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return slices.ContainsFunc([]string{"PROXY", "SSL", "CERT", "CA_BUNDLE"}, func(part string) bool {
			return strings.Contains(name, part)
		})
	})
}

// toolPath is the system's folders, then those of the toolchains that are installed elsewhere.
func toolPath() string {
	dirs := []string{"/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin"}
	for _, tool := range []string{"go", "node", "java"} {
		if path, err := exec.LookPath(tool); err == nil && !slices.Contains(dirs, filepath.Dir(path)) {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	// First, or an installed egressbox would be the one under test.
	return strings.Join(append([]string{filepath.Dir(binaryPath)}, dirs...), ":")
}

// runInit is a process apart from the tests, so that orphans are reaped as on a real machine.
func runInit() (int, error) {
	homes, err := makeFileSystems()
	if err != nil {
		return 0, err
	}
	tests := again(append(os.Environ(), stageVariable+"="+stageTests, homesVariable+"="+homes))
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == tests.Process.Pid {
			return shellStatus(status), nil
		}
	}
}
