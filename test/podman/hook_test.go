//go:build linux

package podman_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const annotated = "--annotation=egressbox.profile=ci"

// allowInProfile gives the profile ci a host.
func (e engine) allowInProfile(host *testnet.Host) {
	e.t.Helper()
	e.WriteSettings(fmt.Sprintf(`{"profiles": {"ci": {"network": {"allowedDomains": [%q]}}}}`, host.Name))
}

// filters returns the processes that the hook has left behind for this user.
func (e engine) filters() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		content, _ := os.ReadFile(path) // it may have ended
		if text := string(content); strings.Contains(text, "EGRESSBOX_HOOKED=") && strings.Contains(text, "HOME="+e.Home+"\x00") {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

func (e engine) awaitNoFilter() {
	e.t.Helper()
	testkit.Eventually(e.t, "the filter ends", func() bool { return len(e.filters()) == 0 })
}

func TestHookFiltersFromTheFirstInstruction(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		e.allowInProfile(allowed)
		// With a user namespace, podman adds the interface only after the hook.
		for _, network := range [][]string{{"--network=none"}, {}, {"--uidmap=0:1:1000"}} {
			name := uniqueName()
			e.podman(slices.Concat([]string{"run", "--rm", "--name", name, annotated}, network, []string{image}, probe(allowed, other))...).
				WantStatus(0).WantStdout(testnet.Greeting)
			other.WantUntouched()
			e.awaitNoFilter()
			e.Run("log", "--blocked", "--run", name).WantStatus(0).WantStdout(other.Name)
		}
	})
}

func TestWithoutTheHookOrTheAnnotationNothingChanges(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		host := testnet.NewHost(t).Web()
		e.allowInProfile(host)
		fetch := []string{image, "curl", "-fsS", "http://" + host.Name}
		e.podman(append([]string{"--hooks-dir", e.Mkdir("empty"), "run", "--rm", "--network=none", annotated}, fetch...)...).WantFailure()
		host.WantUntouched()
		e.WriteSettings("not even settings")
		e.podman(append([]string{"run", "--rm"}, fetch...)...).WantStatus(0).WantStdout(testnet.Greeting)
	})
}

func TestAContainerWhoseFilterCannotStartDoesNotStart(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		e.allowInProfile(testnet.NewHost(t))
		e.WriteFile("Containerfile", "FROM "+image)
		e.podman("build", "--quiet", annotated, "--tag=localhost/chooser", ".").WantStatus(0)
		for why, args := range map[string][]string{
			`"absent"`:           {"--network=none", "--annotation=egressbox.profile=absent", image},
			"names no profile":   {"--network=none", "--annotation=egressbox.profil=ci", image},
			"--cap-drop NET_RAW": {"--network=none", annotated, "--cap-add=NET_RAW", image},
			"host's network":     {"--network=host", annotated, image},
			"the image itself":   {"--network=none", "localhost/chooser"},
		} {
			result := e.podman(slices.Concat([]string{"run", "--rm"}, args, []string{"echo", "started"})...).WantStderr("egressbox: ", why)
			if result.Status == 0 || result.Stdout != "" {
				t.Errorf("the container started\n%s", result)
			}
		}
		e.awaitNoFilter()
	})
}

func TestAKilledFilterLeavesNoWayOutUntilARestart(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		e.allowInProfile(allowed)
		name := e.startServer(annotated, "--publish=127.0.0.1::8080")
		e.wantServed(name)
		e.podman("run", "--rm", annotated, "--network=container:"+name, image, "true").WantStderr("joins the network")

		filters := e.filters()
		if len(filters) != 1 {
			t.Fatalf("the filters are %v", filters)
		}
		if err := syscall.Kill(filters[0], syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		e.awaitNoFilter()
		e.podman("exec", name, "curl", "-fsS", "http://"+allowed.IPv4.String()).WantFailure()
		allowed.WantUntouched()

		e.podman("restart", "--time=0", name).WantStatus(0)
		e.podman(append([]string{"exec", name}, probe(allowed, other)...)...).WantStatus(0).WantStdout(testnet.Greeting)
		other.WantUntouched()
		log := filepath.Join(e.inspect(name, "{{.StaticDir}}"), "egressbox.log")
		testkit.Eventually(t, "the filter's notices are in "+log, func() bool { return strings.Contains(e.ReadFile(log), "blocked "+other.Name) })
	})
}

func TestTheHookAsksThroughTheUsersServe(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		host, name := testnet.NewHost(t).Web(), uniqueName()
		e.WriteSettings(`{"profiles": {"ci": {}}}`)
		e.Start("serve", "--listen=127.0.0.1:0").WaitFor("sign in at")
		e.Run("approvals").WantStatus(0)
		client := e.Launch(e.Command("podman", "run", "--rm", "--name", name, "--network=none", annotated, image, "curl", "-fsS", "https://"+host.Name))
		var open struct{ Approvals []approvals.Question }
		testkit.EventuallySucceeds(t, func() error {
			listed := e.Run("approvals", "--json").WantStatus(0).Stdout
			if err := json.Unmarshal([]byte(listed), &open); err != nil || len(open.Approvals) != 1 || open.Approvals[0].Sandbox.Name != name {
				return fmt.Errorf("the questions are %s, and podman said %q", listed, client.Stderr())
			}
			return nil
		})
		host.WantUntouched()
		e.Run("approvals", "answer", open.Approvals[0].ID, "run").WantStatus(0)
		client.Wait().WantStatus(0).WantStdout(testnet.Greeting)
	})
}

func TestARootlessHookWithNoVariablesFindsTheUsersSettings(t *testing.T) {
	t.Parallel()
	e, host := newEngine(t, testnet.Ordinary), testnet.NewHost(t).Web()
	e.WriteFile("hooks/egressbox.json", strings.Replace(e.ReadFile(hooksDir+"/egressbox.json"), `"timeout"`, `"env": ["NOTHING=1"], "timeout"`, 1))
	// The home in /etc/passwd, which no other test uses.
	e.Symlink(e.Home, filepath.Join(filepath.Dir(e.Home), "tester"))
	t.Cleanup(func() { os.Remove(filepath.Join(filepath.Dir(e.Home), "tester")) })
	e.allowInProfile(host)
	e.podman("--hooks-dir", e.Path("hooks"), "run", "--rm", "--network=none", annotated, image, "curl", "-fsS", "https://"+host.Name).
		WantStatus(0).WantStdout(testnet.Greeting)
}
