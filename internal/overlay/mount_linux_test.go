package overlay

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/sandbox"
)

const inNamespaces = "EGRESSBOX_TEST_IN_NAMESPACES"

// canMount reports whether this process can mount. If not, it runs the test in one that can.
func canMount(t *testing.T) bool {
	if os.Getenv(inNamespaces) != "" {
		return true
	}
	child := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), inNamespaces+"=1", "GORACE=atexit_sleep_ms=0")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	var failed *exec.ExitError
	switch {
	case err != nil && !errors.As(err, &failed):
		testneed.Missing(t, "user namespaces are not available: "+err.Error())
	case strings.Contains(string(output), "--- SKIP"):
		t.Skipf("%s", output)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()):
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// obeyModes drops root's power over file modes, on a thread that ends with the test.
func obeyModes(t *testing.T) {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var caps [2]unix.CapUserData
	must(t, unix.Capget(&header, &caps[0]))
	caps[0].Effective &^= 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH
	must(t, unix.Capset(&header, &caps[0]))
}

func mountOverlay(t *testing.T, mount sandbox.Mount, at string) (unmount func()) {
	done := make(chan error)
	go func() { // on a thread that has kept its capabilities
		done <- unix.Mount("overlay", at, "overlay", 0, "userxattr,lowerdir="+mount.Source+",upperdir="+mount.Upper+",workdir="+mount.Work)
	}()
	if err := <-done; err != nil {
		testneed.Missing(t, "overlayfs cannot be mounted in a user namespace: "+err.Error())
	}
	unmount = func() { _ = unix.Unmount(at, unix.MNT_DETACH) }
	t.Cleanup(unmount)
	return unmount
}

func TestForgedMarkers(t *testing.T) {
	f := newFixture(t, Overlayfs, "mkdir a b c .git; echo 1 >a/f; echo 2 >b/f; echo 3 >c/f; echo 4 >.git/HEAD")
	active, err := f.store.Create(t.Context(), Options{ID: "forged", Project: f.project})
	must(t, err)
	upper := active.Mount.Upper
	shell(t, upper, "mkdir a b c .git; touch meta")
	for _, marker := range [][3]string{
		{".", "opaque", "y"}, {"a", "opaque", "yes"}, {"b", "redirect", "/../.."}, {"c", "opaque", "y"}, {".git", "opaque", "y"}, {"meta", "metacopy", ""},
	} {
		if err := unix.Setxattr(upper+"/"+marker[0], "user.overlay."+marker[1], []byte(marker[2]), 0); err != nil {
			testneed.Missing(t, "the temporary folder has no extended attributes: "+err.Error())
		}
	}
	_, err = active.Finish()
	must(t, err)
	f.wantList("forged", "deleted .git/HEAD [blocked: protected]", "deleted c/f",
		"ignored b (special files are not applied)", "ignored meta (special files are not applied)")
}

func TestWithoutABaselineDoubtIsAConflict(t *testing.T) {
	for user, want := range map[string][]string{
		"touch other":   {"changed d/f", "new d/n"},
		"touch d/other": {"changed d/f", "new d/n [blocked: " + userMayHaveDeleted + "]"},
		"mv d was; mv e d; touch d/other; rm d/o*": {"changed d/f [blocked: " + userMoved + "]", "new d/n [blocked: " + userMayHaveDeleted + "]"},
	} {
		f := newFixture(t, Overlayfs, "mkdir d e; echo 1 >d/f; echo 2 >e/f")
		active, err := f.store.Create(t.Context(), Options{ID: "killed", Project: f.project})
		must(t, err)
		active.lister.stop()
		active.lockedRun.release()
		must(t, os.RemoveAll(active.lockedRun.path(baselineFile)))
		shell(t, active.Mount.Upper, "mkdir d; echo r >d/f; echo r >d/n")
		shell(t, f.project, user)
		f.wantList("killed", want...)
	}
}
