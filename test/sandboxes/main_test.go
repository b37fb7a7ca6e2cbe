//go:build linux

// Package sandboxes_test holds start, exec, ps, publish and stop, and reports, to their promises, with the real binary.
package sandboxes_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

const (
	registry = "~/.local/state/egressbox/sandboxes-v1"

	proxied  = "curl -fsS "
	captured = proxied + "--noproxy '*' "
	// forever says that it has started.
	forever = "echo ready; exec sleep 600"
)

func newUser(t *testing.T) *testnet.User {
	testneed.Program(t, "curl", "curl")
	return testnet.NewUser(t, testnet.Ordinary)
}

// onBothBackends is for what does not depend on who launches.
func onBothBackends(t *testing.T, test func(*testing.T, *testnet.User)) {
	t.Parallel()
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t).WithBackend(backend))
		})
	}
}

// onEveryLauncher adds the app back end to [testnet.ForEach].
func onEveryLauncher(t *testing.T, test func(*testing.T, *testnet.User)) {
	t.Parallel()
	testnet.ForEach(t, test)
	t.Run("app", func(t *testing.T) {
		t.Parallel()
		test(t, newUser(t).WithBackend("app"))
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %q", err, text)
	}
	return value
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// A box is a live sandbox.
type box struct {
	t    *testing.T
	user *testnet.User
	id   string
}

func start(t *testing.T, u *testnet.User, flags ...string) box {
	t.Helper()
	id := strings.TrimSpace(u.Run(append([]string{"start"}, flags...)...).WantStatus(0).Stdout)
	t.Cleanup(func() { u.Run("stop", id) })
	return box{t, u, id}
}

// startRun starts a run that waits, and returns it as a box too.
func startRun(t *testing.T, u *testnet.User, flags ...string) (box, *testnet.Process) {
	t.Helper()
	run := u.Start(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", `echo "id $EGRESSBOX_RUN."; read line; exit 7`})...)
	b := box{t, u, strings.Trim(strings.TrimPrefix(run.WaitFor("id "), "id "), ".")}
	testkit.Eventually(t, "the run to be listed", b.isListed)
	return b, run
}

func (b box) args(script string, flags ...string) []string {
	return slices.Concat([]string{"exec"}, flags, []string{b.id, "--", "sh", "-c", script})
}

func (b box) sh(script string, flags ...string) testnet.Result {
	b.t.Helper()
	return b.user.Run(b.args(script, flags...)...)
}

// begin returns once the script has printed "ready".
func (b box) begin(script string, flags ...string) *testnet.Process {
	b.t.Helper()
	p := b.user.Start(b.args(script, flags...)...)
	p.WaitFor("ready")
	return p
}

func (b box) stop() testnet.Result {
	b.t.Helper()
	return b.user.Run("stop", b.id).WantStatus(0)
}

func list(t *testing.T, u *testnet.User) []live.Info {
	t.Helper()
	return decode[[]live.Info](t, u.Run("ps", "--json").WantStatus(0).Stdout)
}

func (b box) isListed() bool {
	return slices.ContainsFunc(list(b.t, b.user), func(info live.Info) bool { return info.ID == b.id })
}

// owner reads the record, since ps would finish for sandboxes that have ended.
func (b box) owner() int {
	line, _, _ := strings.Cut(b.user.ReadFile(registry+"/"+b.id+".json"), "\n")
	return decode[live.Info](b.t, line).PID
}

// stat returns a process's state and parent, or "" if it has gone.
func stat(pid int) (state string, parent int) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 2 || fields[0] == "Z" {
		return "", 0
	}
	parent, _ = strconv.Atoi(fields[1])
	return fields[0], parent
}

func isAlive(pid int) bool {
	state, _ := stat(pid)
	// A killed process is a zombie while its other threads still hold its files.
	threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
	return state != "" || len(threads) > 1
}

// family returns a process and all that descend from it.
func family(root int) []int {
	children := map[int][]int{}
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range all {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		_, parent := stat(pid)
		children[parent] = append(children[parent], pid)
	}
	found := []int{root}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

func awaitGone(t *testing.T, pids ...int) {
	t.Helper()
	testkit.Eventually(t, "the processes to go", func() bool { return !slices.ContainsFunc(pids, isAlive) })
}

func awaitStopped(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, "the process to stop", func() bool { state, _ := stat(pid); return state == "T" })
}

// sleeps returns the argument of each sleep in the sandbox, in order.
func (b box) sleeps() string {
	var found []string
	for _, pid := range family(b.owner()) {
		words, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		if argument, isSleep := strings.CutPrefix(string(words), "sleep\x00"); isSleep {
			found = append(found, strings.TrimSuffix(argument, "\x00"))
		}
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func (b box) awaitSleeps(want string) {
	b.t.Helper()
	testkit.Eventually(b.t, "the sleeps to be "+want, func() bool { return b.sleeps() == want })
}
