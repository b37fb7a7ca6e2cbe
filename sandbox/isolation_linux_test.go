package sandbox

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func pythonPlan(t *testing.T, script string, args ...string) Plan {
	t.Helper()
	plan := shellPlan("")
	plan.Command = append([]string{testneed.Program(t, "/usr/bin/python3", "python3"), "-I", "-c", script}, args...)
	return plan
}

func TestTheHostsProcessesAndIPCAreOutOfReach(t *testing.T) {
	const script = `
import ctypes, os, socket, sys
pid, key, name = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
def attach():
    if ctypes.CDLL(None, use_errno=True).shmget(key, 0, 0) < 0:
        raise OSError(ctypes.get_errno(), "shmget")
for reach in (lambda: os.kill(pid, 0), lambda: os.stat(f"/proc/{pid}"), attach, lambda: socket.socket(socket.AF_UNIX).connect("\0" + name)):
    try:
        reach()
        print("reached")
    except OSError as error:
        print(os.strerror(error.errno))
`
	eachBackend(t, func(t *testing.T, backend Backend) {
		key := 1 + rand.IntN(1<<30)
		segment, err := unix.SysvShmGet(key, os.Getpagesize(), unix.IPC_CREAT|unix.IPC_EXCL|0o600)
		must(t, err)
		t.Cleanup(func() {
			_, err := unix.SysvShmCtl(segment, unix.IPC_RMID, nil)
			must(t, err)
		})
		name := fmt.Sprint("egressbox-test-", key)
		listener, err := net.Listen("unix", "@"+name)
		must(t, err)
		defer listener.Close()

		plan := pythonPlan(t, script, strconv.Itoa(startSleeper(t)), strconv.Itoa(key), name)
		outside, err := exec.Command(plan.Command[0], plan.Command[1:]...).CombinedOutput()
		if err != nil || string(outside) != strings.Repeat("reached\n", 4) {
			t.Fatalf("outside a sandbox: %v\n%s", err, outside)
		}
		_, output := begin(t, plan, Options{Backend: backend})
		wantOutput(t, output, "No such process\nNo such file or directory\nNo such file or directory\nConnection refused")
	})
}

// startSleeper returns a process id too high for one of a sandbox's own threads to share it.
func startSleeper(t *testing.T) int {
	t.Helper()
	for {
		sleeper := exec.Command("sleep", "600")
		must(t, sleeper.Start())
		t.Cleanup(func() {
			must(t, sleeper.Process.Kill())
			_ = sleeper.Wait() // it reports the kill
		})
		if sleeper.Process.Pid > 64 {
			return sleeper.Process.Pid
		}
	}
}

func TestTheKernelEnforcesTheSeccompFilter(t *testing.T) {
	const script = `
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in sys.argv[1:]:
    name, *words = call.split()
    failed = libc.syscall(*(ctypes.c_long(int(word)) for word in words)) < 0
    print(name, errno.errorcode[ctypes.get_errno()] if failed else "succeeded")
`
	// Each call has an argument that the kernel would reject with another error, so none can do anything.
	const invalid = -1
	var calls, want []string
	for _, c := range []struct {
		name string
		call [6]int
		want unix.Errno
	}{
		{"bpf", [6]int{unix.SYS_BPF, invalid}, unix.EPERM},
		{"perf_event_open", [6]int{unix.SYS_PERF_EVENT_OPEN, 0, 0, invalid, invalid, invalid}, unix.EPERM},
		{"userfaultfd", [6]int{unix.SYS_USERFAULTFD, invalid}, unix.EPERM},
		// With kernel.dmesg_restrict, the kernel's own answer is the same.
		{"syslog", [6]int{unix.SYS_SYSLOG, unix.SYSLOG_ACTION_READ_ALL, 0, invalid}, unix.EPERM},
		{"keyctl", [6]int{unix.SYS_KEYCTL, invalid}, unix.EPERM},
		{"add_key", [6]int{unix.SYS_ADD_KEY}, unix.EPERM},
		{"request_key", [6]int{unix.SYS_REQUEST_KEY}, unix.EPERM},
		{"io_uring_setup", [6]int{unix.SYS_IO_URING_SETUP}, unix.ENOSYS},
		{"io_uring_enter", [6]int{unix.SYS_IO_URING_ENTER, invalid}, unix.ENOSYS},
		{"io_uring_register", [6]int{unix.SYS_IO_URING_REGISTER, invalid, invalid}, unix.ENOSYS},
		{"AF_VSOCK", [6]int{unix.SYS_SOCKET, unix.AF_VSOCK, invalid}, unix.EAFNOSUPPORT},
		{"TIOCSTI", [6]int{unix.SYS_IOCTL, invalid, unix.TIOCSTI}, unix.EPERM},
		{"TIOCLINUX", [6]int{unix.SYS_IOCTL, invalid, unix.TIOCLINUX}, unix.EPERM},
		// These twins reach the kernel.
		{"AF_INET", [6]int{unix.SYS_SOCKET, unix.AF_INET, invalid}, unix.EINVAL},
		{"TCGETS", [6]int{unix.SYS_IOCTL, invalid, unix.TCGETS}, unix.EBADF},
	} {
		calls = append(calls, c.name+" "+strings.Trim(fmt.Sprint(c.call), "[]"))
		want = append(want, c.name+" "+unix.ErrnoName(c.want))
	}
	eachBackend(t, func(t *testing.T, backend Backend) {
		_, output := begin(t, pythonPlan(t, script, calls...), Options{Backend: backend})
		wantOutput(t, output, strings.Join(want, "\n"))
	})
}
