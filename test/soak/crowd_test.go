//go:build soak && linux

package soak

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// processes lists those of the test network that are alive.
func processes(t *testing.T) (alive []string) {
	t.Helper()
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	must(t, err)
	for _, path := range paths {
		if stat, err := os.ReadFile(path); err == nil {
			// An orphan that has ended waits for the test network's first process, not for us.
			if name, state, _ := strings.Cut(string(stat), ") "); !strings.HasPrefix(state, "Z") {
				alive = append(alive, name+")")
			}
		}
	}
	return alive
}

func files(t *testing.T, root string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func wantNoMoreProcesses(t *testing.T, before []string) {
	t.Helper()
	testkit.EventuallySucceeds(t, func() error {
		if now := processes(t); len(now) > len(before) {
			return fmt.Errorf("the processes were %v, and are %v", before, now)
		}
		return nil
	})
}

func wantNoMoreFiles(t *testing.T, root string, before []string) {
	t.Helper()
	if left := slices.DeleteFunc(files(t, root), func(path string) bool { return slices.Contains(before, path) }); len(left) > 0 {
		t.Errorf("%d files were left, such as %s", len(left), left[0])
	}
}

func TestTwoHundredSandboxesLeaveNothingBehind(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	count := 200
	if testing.Short() {
		count = 12
	}
	u := newUser(t).WithTimeout(3 * patience)
	u = u.WithEnv("TMPDIR=" + u.Mkdir("~/tmp"))
	_, serve := startServe(t, u)
	// Each may reach its own name, so a sandbox that got another's rules shows.
	origin, stranger := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	launch := func(i int) *testnet.Process {
		own, other := origin.Subdomain(fmt.Sprint("n", i)), fmt.Sprintf("n%d.%s", i+1, origin.Name)
		script := fmt.Sprintf(`curl -fsS %s && curl -fsS --noproxy '*' %[1]s && ! curl -fs %s && ! curl -fs %s && echo ready && cat`, own, other, stranger.Name)
		backend := []testnet.Backend{testnet.Bwrap, testnet.Builtin}[i%2]
		return u.Start("run", "--backend", string(backend), "--allow", own, "--", "sh", "-c", script)
	}
	end := func(sandbox *testnet.Process) {
		must(t, sandbox.Stdin.Close())
		sandbox.Wait().WantStatus(0).WantStdout(testnet.Greeting + testnet.Greeting + "ready")
	}
	// The first run, and the first scrape of its blocks, make the files that are meant to stay.
	end(launch(0))
	serve.wantExactly("egressbox_blocked_total", 2)
	processesBefore, filesBefore := processes(t), files(t, u.Home)

	var sandboxes []*testnet.Process
	for i := range count {
		sandboxes = append(sandboxes, launch(i+1))
	}
	for _, sandbox := range sandboxes {
		sandbox.WaitFor("ready")
	}
	serve.wantExactly("egressbox_sandboxes_active", count)
	serve.wantExactly("egressbox_blocked_total", 2*(count+1))
	for i, sandbox := range sandboxes {
		if i%4 < 2 {
			end(sandbox)
		} else {
			must(t, sandbox.Kill())
			sandbox.Wait()
		}
	}

	serve.wantExactly("egressbox_sandboxes_active", 0)
	serve.wantExactly("egressbox_connections_active", 0)
	serve.wantNoLeak()
	stranger.WantUntouched()
	wantNoMoreProcesses(t, processesBefore)
	// What a killed run could not tidy, the next one does.
	end(launch(0))
	wantNoMoreFiles(t, u.Home, filesBefore)
}
