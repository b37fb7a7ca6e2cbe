//go:build linux && cluster

package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// clientPod returns a pod with the label and the variables that the manual gives.
func clientPod(t *testing.T) string {
	t.Helper()
	variables := regexp.MustCompile("(?s)```yaml\n(env:.*?)```").FindStringSubmatch(readFile(t, "../../docs/shared-proxy.md"))
	if variables == nil {
		t.Fatal("docs/shared-proxy.md no longer shows a client's variables")
	}
	return `
apiVersion: v1
kind: Pod
metadata:
  name: runner
  labels: { egressbox/client: "true" }
spec:
  containers:
    - name: app
      image: ` + image("app") + `
      command: [sleep, inf]
      ` + strings.ReplaceAll(variables[1], "\n", "\n      ")
}

func testSharedProxy(t *testing.T, n *node) {
	n.describeOnFailure(t)
	registries := []string{"github.com", "npm.example.com", "go.example.com", "sum.example.com"}
	allowed, other := testnet.ClaimHost(t, registries...), testnet.NewHost(t).Web()
	// held gets the address of the replica that carries the slow request.
	held, release := make(chan netip.Addr, 1), make(chan struct{})
	allowed.HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			held <- netip.MustParseAddrPort(r.RemoteAddr).Addr().Unmap()
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, testnet.Greeting)
	}))

	n.kubectl(t, "create", "secret", "generic", "egressbox-tokens", "--from-literal=ci=ci-0123456789abcdef", "--from-literal=agent=agent-0123456789abcdef")
	n.apply(t, shipped(t, "egressbox.yaml"))
	n.awaitRollout(t, "default", "egressbox")
	n.apply(t, clientPod(t))
	n.kubectl(t, "wait", "--for=condition=Ready", patience, "pod/runner")
	// The network plugin learns of a pod a moment after it starts.
	direct := "curl -fsS -m 5 --noproxy '*' "
	neighbour := "http://" + n.field(t, "pod/neighbour", ".status.podIP") + ":8080"
	testkit.Eventually(t, "the policies hold for the client", func() bool {
		return n.shell(t, "runner", "! "+direct+neighbour+" && curl -fsS -m 5 https://github.com").Status == 0
	})

	t.Run("TheCIClientReachesItsRegistriesAndNoOtherHost", func(t *testing.T) {
		for _, name := range registries {
			n.shell(t, "runner", "curl -fsS https://"+name).WantStatus(0).WantStdout(testnet.Greeting)
		}
		n.shell(t, "runner", "curl -fsS https://"+other.Name).WantFailure().WantStderr("403")
		other.WantUntouched()
	})

	t.Run("ThePoliciesLeaveNoOtherWay", func(t *testing.T) {
		pod := n.field(t, "pod/"+n.pods(t, "egressbox")[0], ".status.podIP")
		byAddress := direct + "http://" + other.IPv4.String()
		lookUp := "timeout 5 nslookup " + other.Name + ". | grep -F " + other.IPv4.String()
		n.shell(t, "runner", byAddress).WantFailure()
		n.shell(t, "runner", lookUp).WantFailure()
		other.WantUntouched()
		n.shell(t, "neighbour", byAddress+" && "+lookUp).WantStatus(0)

		n.shell(t, "runner", "nc -w 5 "+pod+" 3128 </dev/null").WantStatus(0)
		n.shell(t, "neighbour", "nc -w 5 "+pod+" 3128 </dev/null").WantFailure()
		n.shell(t, "neighbour", direct+"http://"+pod+":7391/metrics").WantFailure()
	})

	t.Run("ThePodsLogNamesThePeer", func(t *testing.T) {
		client := netip.MustParseAddr(n.field(t, "pod/runner", ".status.podIP"))
		testkit.EventuallySucceeds(t, func() error {
			var lines []auditLine
			for _, pod := range n.pods(t, "egressbox") {
				lines = append(lines, n.auditLines(t, pod)...)
			}
			if !slices.ContainsFunc(lines, func(line auditLine) bool {
				address, _, _ := strings.Cut(line.Peer, ":")
				return line.Run == "ci" && line.Host == other.Name && line.Decision == "blocked" && address == client.String()
			}) {
				return fmt.Errorf("no block of %s for ci at %s in %+v", other.Name, client, lines)
			}
			return nil
		})
	})

	t.Run("PrometheusFindsTheBlock", func(t *testing.T) {
		n.awaitBlock(t, "proxy", other.Name)
		if versions := n.query(t, `egressbox_build_info{job="proxy"}`, "version"); versions[imageVersion] == "" {
			t.Errorf("the versions are %v, want %s", versions, imageVersion)
		}
	})

	t.Run("ItIsHealthy", func(t *testing.T) {
		for _, pod := range n.pods(t, "egressbox") {
			n.run(t, "curl", "-fsS", "http://"+n.field(t, "pod/"+pod, ".status.podIP")+":7391/healthz").WantStatus(0).WantStdout(`"status":"ok"`)
		}
	})

	t.Run("ATokenChangesWithNoRestart", func(t *testing.T) {
		const old, next = "agent-0123456789abcdef", "agent-fedcba9876543210"
		pods := n.pods(t, "egressbox")
		// 403 is for a client that has signed in, and 407 for one that has not.
		awaitStatus := func(token, status string) {
			for _, pod := range pods {
				proxy := "http://agent:" + token + "@" + n.field(t, "pod/"+pod, ".status.podIP") + ":3128"
				testkit.Eventually(t, pod+" answers "+token+" with "+status, func() bool {
					return n.shell(t, "runner", "curl -s -w '%{http_connect}' -x "+proxy+" https://github.com").Stdout == status
				})
			}
		}
		awaitStatus(next, "407")
		n.kubectl(t, "patch", "secret/egressbox-tokens", "--patch", `{"stringData": {"agent": "`+old+`\n`+next+`"}}`)
		awaitStatus(next, "403")
		awaitStatus(old, "403")
		n.kubectl(t, "patch", "secret/egressbox-tokens", "--patch", `{"stringData": {"agent": "`+next+`"}}`)
		awaitStatus(old, "407")
		awaitStatus(next, "403")
	})

	t.Run("ARollingRestartLosesNoRequest", func(t *testing.T) {
		old := n.pods(t, "egressbox")
		inRunner := func(script string) *testnet.Process {
			return n.start(t, "kubectl", "exec", "runner", "--", "sh", "-c", script)
		}
		stream := inRunner(`until test -e /tmp/stop; do curl -fsS -m 20 https://github.com || echo lost; done`)
		stream.WaitFor(strings.TrimSpace(testnet.Greeting))
		slow := inRunner("curl -fsS https://github.com/slow")
		var holder netip.Addr
		select {
		case holder = <-held:
		case <-slow.Ended():
			t.Fatalf("the slow request ended early\n%s", slow.Wait())
		}

		n.kubectl(t, "rollout", "restart", "deployment/egressbox")
		// The slow request is answered only once its replica has closed its port, and so is draining.
		testkit.Eventually(t, "the replica closes its port", func() bool {
			const couldNotConnect = 7
			return n.run(t, "curl", "-s", "-m", "5", "http://"+holder.String()+":3128").Status == couldNotConnect
		})
		close(release)
		slow.Wait().WantStatus(0).WantStdout(testnet.Greeting)

		n.awaitRollout(t, "default", "egressbox")
		n.kubectl(t, append([]string{"wait", "--for=delete", patience, "pod"}, old...)...)
		n.shell(t, "runner", "touch /tmp/stop").WantStatus(0)
		result := stream.Wait().WantStatus(0)
		answered, lost := strings.Count(result.Stdout, testnet.Greeting), strings.Count(result.Stdout, "lost")
		t.Logf("%d requests were answered, and %d lost", answered, lost)
		if lost > 0 {
			t.Errorf("requests were lost:\n%s", result.Stderr)
		}
	})
}
