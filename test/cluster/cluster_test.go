//go:build linux && cluster

// Package cluster applies the shipped manifests to a real Kubernetes, with cluster DNS and
// enforced NetworkPolicy, inside the test network. `make test-cluster` runs it.
//
// It builds the shipped Dockerfile with buildah, on a local stand-in for the Go image, and changes
// only the images' names in the manifests. The one node has containerd, CoreDNS, kube-proxy and
// kube-router, no route out, and no right to the machine's cgroups.
package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func TestCluster(t *testing.T) {
	tools := needTools(t)
	// This skips outside the test network, before anything is mounted.
	newRoot(t)
	protectCgroups(t)
	buildImages(t, tools)
	n := startNode(t, tools)
	n.loadImages(t)
	for _, name := range []string{"dns", "neighbours", "monitoring"} {
		n.apply(t, readFile(t, "testdata/"+name+".yaml"))
	}
	n.awaitRollout(t, "kube-system", "coredns")
	n.awaitRollout(t, "monitoring", "prometheus")
	n.kubectl(t, "wait", "--for=condition=Ready", patience, "pod/neighbour")
	testkit.Eventually(t, "a Service answers by its name", func() bool { return n.shell(t, "neighbour", "curl -fsS -m 5 backend").Status == 0 })

	t.Run("Sidecar", func(t *testing.T) { testSidecar(t, n) })
	t.Run("SharedProxy", func(t *testing.T) { testSharedProxy(t, n) })
}

// query returns the value of each series that Prometheus finds, by the label given.
func (n *node) query(t *testing.T, expression, label string) map[string]string {
	t.Helper()
	address := n.kubectl(t, "get", "--namespace=monitoring", "service/prometheus", "-o", "jsonpath={.spec.clusterIP}")
	var reply struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	body := n.run(t, "curl", "-fsS", "--data-urlencode", "query="+expression, "http://"+address+":9090/api/v1/query").WantStatus(0).Stdout
	must(t, json.Unmarshal([]byte(body), &reply))
	values := map[string]string{}
	for _, series := range reply.Data.Result {
		values[series.Metric[label]] = fmt.Sprint(series.Value[1])
	}
	return values
}

// awaitBlock waits until Prometheus has a job's block of domain, and returns all that job's blocks.
func (n *node) awaitBlock(t *testing.T, job, domain string) (blocks map[string]string) {
	t.Helper()
	testkit.EventuallySucceeds(t, func() error {
		blocks = n.query(t, `sum by (domain) (egressbox_blocked_total{job="`+job+`"}) > 0`, "domain")
		if blocks[domain] == "" {
			return fmt.Errorf("no block of %s among %v", domain, blocks)
		}
		return nil
	})
	return blocks
}

type auditLine struct{ Run, Name, Host, Decision, Peer string }

// auditLines returns the decisions in the log of a pod's egressbox container.
func (n *node) auditLines(t *testing.T, pod string) (lines []auditLine) {
	t.Helper()
	for text := range strings.Lines(n.kubectl(t, "logs", pod, "-c", "egressbox")) {
		if strings.HasPrefix(text, "{") {
			var line auditLine
			must(t, json.Unmarshal([]byte(text), &line))
			if line.Decision != "" {
				lines = append(lines, line)
			}
		}
	}
	return lines
}
