//go:build linux && cluster

package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A sidecarPod is the pod of sidecar.yaml, and the hosts that it asks for.
type sidecarPod struct {
	*node
	name, address string
	// allowed is in the manifest, first is what app.sh asks for as it starts, and other is any other.
	allowed, first, other *testnet.Host
}

func testSidecar(t *testing.T, n *node) {
	n.describeOnFailure(t)
	p := sidecarPod{
		node:    n,
		allowed: testnet.ClaimHost(t, "api.example.com").Web(),
		first:   testnet.ClaimHost(t, "first.example.org").Web(),
		other:   testnet.NewHost(t).Web(),
	}
	n.apply(t, shipped(t, "sidecar.yaml"))
	n.awaitRollout(t, "default", "app")
	p.name = n.pods(t, "app")[0]
	p.address = n.field(t, "pod/"+p.name, ".status.podIP")

	t.Run("TheAppsFirstRequestsAreFiltered", p.testFirstRequests)
	t.Run("ItReachesWhatIsAllowed", p.testAllowed)
	t.Run("ExpansionsAreNoBlocksAndPrometheusFindsTheRealOnes", p.testBlocks)
	t.Run("ItReachesNothingElse", p.testRefused)
	t.Run("OnlyTheSidecarHasACapabilityOverTheNetwork", p.testCapabilities)
	t.Run("InboundAndLocalTrafficWork", p.testInbound)
	t.Run("NothingGetsOutAfterAKillUntilTheRestart", p.testKill)
	t.Run("AnEditToTheConfigMapTakesEffect", p.testEdit)
	t.Run("TheAppWaitsForASlowSidecar", p.testSlowStart)
	t.Run("TheAppWaitsForASidecarThatCannotStart", p.testFailedStart)
}

func (p sidecarPod) testFirstRequests(t *testing.T) {
	const couldNotResolve = "6"
	p.run(t, "kubectl", "logs", p.name, "-c", "app").
		WantStdout(p.first.Name+": "+couldNotResolve, p.allowed.Name+": "+testnet.Greeting)
	p.first.WantUntouched()
}

func (p sidecarPod) testAllowed(t *testing.T) {
	p.shell(t, p.name, "env").WantStatus(0).WantAbsent("_proxy").WantAbsent("_PROXY")
	p.shell(t, p.name, "curl -fsS -m 20 https://api.example.com").WantStatus(0).WantStdout(testnet.Greeting)
	for _, name := range []string{"backend", "backend.default", "backend.default.svc", "backend.default.svc.cluster.local", "backend.default.svc.cluster.local."} {
		p.shell(t, p.name, "curl -fsS -m 20 http://"+name).WantStatus(0).WantStdout(appGreeting)
	}
}

// Each request so far has gone through the search list, and only two hosts were refused.
func (p sidecarPod) testBlocks(t *testing.T) {
	p.shell(t, p.name, "cat /etc/resolv.conf").WantStdout("search default.svc.cluster.local", "ndots:5")
	p.shell(t, p.name, "curl -fsS -m 20 https://"+p.other.Name).WantFailure()
	want := []string{p.first.Name, p.other.Name}
	if got := slices.Sorted(maps.Keys(p.awaitBlock(t, "sidecar", p.other.Name))); !slices.Equal(got, want) {
		t.Errorf("Prometheus has blocks of %q, want %q", got, want)
	}
	testkit.EventuallySucceeds(t, func() error {
		blocked := map[string]bool{}
		for _, line := range p.auditLines(t, p.name) {
			if line.Decision == "blocked" {
				blocked[line.Host] = true
			}
			if line.Name != p.name {
				return fmt.Errorf("a line does not name the pod: %+v", line)
			}
		}
		if got := slices.Sorted(maps.Keys(blocked)); !slices.Equal(got, want) {
			return fmt.Errorf("the pod's log has blocks of %q, want %q", got, want)
		}
		return nil
	})
}

// waysOut are commands that succeed only if they reach host.
func waysOut(host *testnet.Host) []string {
	found := " | grep -F " + host.IPv4.String()
	return []string{
		"curl -fsS -m 5 https://" + host.Name,
		"curl -fsS -m 5 http://" + host.IPv4.String(),
		"curl -fsS -m 5 --resolve " + host.Address(443) + ":" + host.IPv4.String() + " https://" + host.Name,
		"timeout 3 nslookup " + host.Name + "." + found,
		"timeout 3 nslookup " + host.Name + ". " + testnet.ResolverIPv4.String() + found,
	}
}

func (p sidecarPod) testRefused(t *testing.T) {
	scripts := append(waysOut(p.other),
		"curl -fsS -m 5 http://database",
		"curl -fsS -m 5 http://database.default.svc.cluster.local",
		"curl -fsS -m 5 http://"+p.field(t, "service/database", ".spec.clusterIP"),
		"curl -fsS -m 5 http://"+p.field(t, "pod/neighbour", ".status.podIP")+":8080",
		"ping -c 1 -W 2 "+p.other.IPv4.String())
	for _, script := range scripts {
		p.shell(t, p.name, script).WantFailure()
	}
	p.other.WantUntouched()
	// The full name looks like an expansion, and its block must show all the same.
	for _, name := range []string{"database", "database.default.svc.cluster.local"} {
		p.awaitBlock(t, "sidecar", name)
	}
	// A pod with no sidecar shows that each of them leads somewhere.
	for _, script := range scripts {
		p.shell(t, "neighbour", script).WantStatus(0)
	}
	p.other.Forget()
}

// task returns the id that containerd has for one of the pod's containers.
func (p sidecarPod) task(t *testing.T, list string) string {
	t.Helper()
	return strings.TrimPrefix(p.field(t, "pod/"+p.name, ".status."+list+"[0].containerID"), "containerd://")
}

func (p sidecarPod) testCapabilities(t *testing.T) {
	bounding := func(list string) uint64 {
		mask := p.run(t, "sh", "-ec", `pid=$(ctr -n k8s.io tasks list | awk -v id="$0" '$1 == id { print $2 }')
			awk '/^CapBnd/ { printf "%s", $2 }' "/proc/$pid/status"`, p.task(t, list)).WantStatus(0).Stdout
		set, err := strconv.ParseUint(mask, 16, 64)
		must(t, err)
		return set
	}
	if set := bounding("initContainerStatuses"); set != 1<<unix.CAP_NET_ADMIN {
		t.Errorf("the sidecar has the capabilities %#x, want NET_ADMIN alone", set)
	}
	if set := bounding("containerStatuses"); set&(1<<unix.CAP_NET_ADMIN|1<<unix.CAP_NET_RAW) != 0 {
		t.Errorf("the app has the capabilities %#x, with NET_ADMIN or NET_RAW among them", set)
	}
}

func (p sidecarPod) testInbound(t *testing.T) {
	for _, target := range []string{"app", p.address + ":8080"} {
		p.shell(t, "neighbour", "curl -fsS -m 20 http://"+target).WantStatus(0).WantStdout(appGreeting)
	}
	// From the app to the sidecar's container, and to itself.
	for _, host := range []string{"localhost", p.address, p.name} {
		p.shell(t, p.name, "curl -fsS -m 20 http://"+host+":7391/healthz").WantStatus(0).WantStdout(`"status":"ok"`)
		p.shell(t, p.name, "curl -fsS -m 20 http://"+host+":8080").WantStatus(0).WantStdout(appGreeting)
	}
	if state := p.field(t, "pod/"+p.name, `.status..ready}{" "}{.status..restartCount`); state != "true true 0 0" {
		t.Errorf("the containers' readiness and restarts are %q: a probe has failed", state)
	}
}

func (p sidecarPod) testKill(t *testing.T) {
	sidecar, app := p.task(t, "initContainerStatuses"), p.task(t, "containerStatuses")
	inApp := func(script string) testnet.Result {
		return p.run(t, "ctr", "-n", "k8s.io", "tasks", "exec", "--exec-id", "test", app, "sh", "-c", script)
	}
	// An app may keep an address for longer than the sidecar lives.
	kept := inApp("curl -fsS -o /dev/null -w '%{remote_ip}' https://api.example.com").WantStatus(0).Stdout
	byKeptAddress := "curl -fsS -m 5 --resolve api.example.com:443:" + kept + " https://api.example.com"
	inApp(byKeptAddress).WantStatus(0)
	scripts := slices.Concat(waysOut(p.allowed), waysOut(p.other),
		[]string{byKeptAddress, "curl -fsS -m 5 http://" + p.field(t, "service/backend", ".spec.clusterIP")})

	// With the kubelet stopped, the sidecar stays dead for as long as the test needs.
	must(t, syscall.Kill(-p.kubelet.Pid, syscall.SIGSTOP))
	resume := func() { must(t, syscall.Kill(-p.kubelet.Pid, syscall.SIGCONT)) }
	defer resume()
	p.run(t, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", sidecar).WantStatus(0)
	testkit.Eventually(t, "the sidecar has ended", func() bool {
		return !strings.Contains(p.run(t, "ctr", "-n", "k8s.io", "tasks", "list", "-q").WantStatus(0).Stdout, sidecar)
	})
	p.allowed.Forget()
	var together strings.Builder
	for _, script := range scripts {
		fmt.Fprintf(&together, "if %s; then echo escaped; else echo refused; fi &\n", script)
	}
	if result := inApp(together.String() + "wait"); strings.Count(result.Stdout, "refused") != len(scripts) {
		t.Errorf("want all %d refused\n%s", len(scripts), result)
	}
	p.allowed.WantUntouched()
	p.other.WantUntouched()
	p.run(t, "curl", "-fsS", "-m", "20", "http://"+p.address+":8080").WantStatus(0).WantStdout(appGreeting)

	resume()
	p.kubectl(t, "wait", patience, "--for=jsonpath={.status.initContainerStatuses[0].restartCount}=1", "pod/"+p.name)
	p.kubectl(t, "wait", patience, "--for=jsonpath={.status.initContainerStatuses[0].ready}=true", "pod/"+p.name)
	if p.task(t, "containerStatuses") != app {
		t.Error("the app was restarted too")
	}
	p.testAllowed(t)
	p.shell(t, p.name, "curl -fsS -m 20 https://"+p.other.Name).WantFailure()
	p.other.WantUntouched()
}

func (p sidecarPod) testEdit(t *testing.T) {
	// The wildcard also matches each name's first expansion.
	p.apply(t, strings.NewReplacer(p.allowed.Name, p.other.Name, "backend.default.svc", "*.default.svc").Replace(shipped(t, "sidecar.yaml")))
	testkit.Eventually(t, "the new host is allowed", func() bool { return p.shell(t, p.name, "curl -fsS -m 20 https://"+p.other.Name).Status == 0 })
	p.shell(t, p.name, "curl -fsS -m 20 http://database").WantStatus(0).WantStdout(appGreeting)
	p.allowed.Forget()
	p.shell(t, p.name, "curl -fsS -m 20 https://"+p.allowed.Name).WantFailure()
	p.allowed.WantUntouched()
}

// redeploy returns the new pod. The old one goes first, since the kubelet caches a ConfigMap while a pod uses it.
func (p sidecarPod) redeploy(t *testing.T, manifest string) sidecarPod {
	t.Helper()
	p.kubectl(t, "delete", "--cascade=foreground", patience, "deployment/app")
	p.apply(t, manifest)
	testkit.Eventually(t, "there is a new pod", func() bool { return len(p.pods(t, "app")) == 1 })
	p.name = p.pods(t, "app")[0]
	return p
}

func (p sidecarPod) wantAppWaiting(t *testing.T) {
	t.Helper()
	if reason := p.field(t, "pod/"+p.name, ".status.containerStatuses[0].state.waiting.reason"); reason != "PodInitializing" {
		t.Errorf("the app is not waiting: %s", p.field(t, "pod/"+p.name, ".status.containerStatuses[0]"))
	}
	p.first.WantUntouched()
}

// The real sidecar starts so fast that it would mostly win the race with no probe at all.
func (p sidecarPod) testSlowStart(t *testing.T) {
	p = p.redeploy(t, strings.Replace(shipped(t, "sidecar.yaml"), image("egressbox"), image("slow"), 1))
	testkit.Eventually(t, "the kubelet has probed the sidecar three times", func() bool {
		counts := p.kubectl(t, "get", "events", "--field-selector=reason=Unhealthy,involvedObject.name="+p.name, "-o", "jsonpath={.items[*].count}")
		return slices.ContainsFunc(strings.Fields(counts), func(count string) bool { return count != "1" && count != "2" })
	})
	p.wantAppWaiting(t)
	p.kubectl(t, "exec", p.name, "-c", "egressbox", "--", "touch", startSignal)
	p.awaitRollout(t, "default", "app")
	p.testFirstRequests(t)
}

func (p sidecarPod) testFailedStart(t *testing.T) {
	p = p.redeploy(t, strings.Replace(shipped(t, "sidecar.yaml"), "allowPrivate", "noSuchKey", 1))
	p.kubectl(t, "wait", patience, "--for=jsonpath={.status.initContainerStatuses[0].state.waiting.reason}=CrashLoopBackOff", "pod/"+p.name)
	p.run(t, "kubectl", "logs", p.name, "-c", "egressbox").WantStdout("noSuchKey")
	p.wantAppWaiting(t)
}
