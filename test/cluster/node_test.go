//go:build linux && cluster

package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	// shared is the folder that the test and the node both see. The files in testdata repeat these four.
	shared    = "/run/cluster"
	nodeIP    = "10.200.0.2"
	podRange  = "10.244.0.0/24"
	apiIP     = "10.96.0.1"
	routerIP  = "10.200.0.1"
	configDir = shared + "/config"
	patience  = "--timeout=3m"
	// firstID is the node's root as the machine sees it. Real root could write the machine's sysctls, and the kubelet would.
	firstID = 1_000_000
)

// A node is a one-node Kubernetes. The test network's near side is its router.
type node struct {
	// pid is that of its process 1.
	pid     string
	kubelet *testnet.Process
}

func newRoot(t *testing.T) *testnet.User {
	t.Helper()
	return testnet.NewUser(t, testnet.Root).WithTimeout(10 * time.Minute)
}

// protectCgroups makes the machine's cgroup trees read-only for all that the test starts.
func protectCgroups(t *testing.T) {
	t.Helper()
	must(t, unix.MountSetattr(unix.AT_FDCWD, "/sys", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}

func startNode(t *testing.T, tools string) *node {
	t.Helper()
	writeShared(t, tools)
	u := newRoot(t).WithDir("/")
	cmd := u.Command("sh", configDir+"/node.sh", shared)
	ids := []syscall.SysProcIDMap{{HostID: firstID, Size: 70_000}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{}, Setsid: true,
	}
	first := u.Launch(cmd)
	first.WaitFor("ready")
	n := &node{pid: strconv.Itoa(first.Pid)}
	n.connect(t)
	n.startKubernetes(t)
	return n
}

func writeShared(t *testing.T, tools string) {
	t.Helper()
	must(t, os.CopyFS(configDir, os.DirFS("testdata")))
	for _, dir := range []string{"tools", "cgroup"} {
		must(t, os.Mkdir(filepath.Join(shared, dir), 0o755))
	}
	must(t, unix.Mount(tools, shared+"/tools", "", unix.MS_BIND, ""))

	certificate := testnet.Certificate(t, nodeIP, apiIP)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	must(t, err)
	for name, content := range map[string][]byte{
		"ca.crt":  []byte(readFile(t, testnet.CABundle)),
		"api.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		"api.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		must(t, os.WriteFile(filepath.Join(configDir, name), content, 0o644))
	}
}

func (n *node) connect(t *testing.T) {
	t.Helper()
	newRoot(t).Exec("sh", "-ec", `
		ip link add node type veth peer name eth0 netns `+n.pid+`
		ip address add `+routerIP+`/24 dev node
		ip link set node up
		ip route add `+podRange+` via `+nodeIP+`
		echo 1 >/proc/sys/net/ipv4/ip_forward`).WantStatus(0)
	n.run(t, "sh", "-ec", `
		ip address add `+nodeIP+`/24 dev eth0
		ip link set eth0 up
		ip route add default via `+routerIP).WantStatus(0)
	testnet.OnFarSide(t, func() error {
		return exec.Command("ip", "route", "add", "10.0.0.0/8", "via", testnet.NearIPv4.String()).Run()
	})
}

func (n *node) startKubernetes(t *testing.T) {
	t.Helper()
	const kubeconfig = "--kubeconfig=" + configDir + "/kubeconfig"
	n.daemon(t, "containerd", "--config="+configDir+"/containerd.toml")
	n.daemon(t, "etcd", "--data-dir=/var/lib/etcd")
	// Nothing here tests the cluster's own access control, so one key serves and signs, and all may do all.
	n.daemon(t, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+nodeIP,
		"--service-cluster-ip-range="+apiIP+"/24", "--kubelet-preferred-address-types=InternalIP",
		"--tls-cert-file="+configDir+"/api.crt", "--tls-private-key-file="+configDir+"/api.key",
		"--token-auth-file="+configDir+"/tokens.csv", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+configDir+"/api.crt", "--service-account-signing-key-file="+configDir+"/api.key")
	testkit.Eventually(t, "the API server is ready", func() bool {
		return n.run(t, "curl", "-fsS", "--cacert", configDir+"/ca.crt", "-H", "Authorization: Bearer test-cluster-admin", "https://"+nodeIP+":6443/readyz").Status == 0
	})
	n.daemon(t, "kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0", "--root-ca-file="+configDir+"/ca.crt")
	n.daemon(t, "kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	n.kubelet = n.daemon(t, "kubelet", kubeconfig, "--config="+configDir+"/kubelet.yaml", "--node-ip="+nodeIP)
	for _, object := range []string{"node/node", "serviceaccount/default"} {
		n.kubectl(t, "wait", "--for=create", patience, object)
	}
	n.kubectl(t, "wait", "--for=condition=Ready", patience, "node/node")
	n.daemon(t, "kube-proxy", "--config="+configDir+"/kube-proxy.yaml")
	n.daemon(t, "kube-router", kubeconfig, "--run-firewall", "--run-router=false", "--run-service-proxy=false", "--enable-cni=false",
		"--service-cluster-ip-range=10.96.0.0/24", "--hostname-override=node")
}

func (n *node) command(u *testnet.User, args []string) *exec.Cmd {
	return u.WithDir("/").WithEnv("HOME=/tmp", "KUBECONFIG="+configDir+"/kubeconfig", "PATH="+shared+"/tools/bin:"+os.Getenv("PATH")).
		Command("nsenter", append([]string{"--target", n.pid, "--user", "--mount", "--net", "--pid", "--uts", "--ipc"}, args...)...)
}

// start starts a program on the node.
func (n *node) start(t *testing.T, args ...string) *testnet.Process {
	t.Helper()
	u := newRoot(t)
	return u.Launch(n.command(u, args))
}

func (n *node) run(t *testing.T, args ...string) testnet.Result {
	t.Helper()
	return n.start(t, args...).Wait()
}

// daemon is start for a program that has to last, and shows its last words if it does not.
func (n *node) daemon(t *testing.T, args ...string) *testnet.Process {
	t.Helper()
	p := n.start(t, args...)
	t.Cleanup(func() {
		select {
		case <-p.Ended():
			t.Errorf("%s ended:\n%s", args[0], tail(p.Stderr(), 20))
		default:
		}
	})
	return p
}

func tail(text string, count int) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

// kubectl stops the test unless the call succeeds, and returns its output.
func (n *node) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(n.run(t, append([]string{"kubectl"}, args...)...).WantStatus(0).Stdout)
}

func (n *node) apply(t *testing.T, manifest string) {
	t.Helper()
	u := newRoot(t)
	cmd := n.command(u, []string{"kubectl", "apply", "--warnings-as-errors", "-f", "-"})
	cmd.Stdin = strings.NewReader(manifest)
	u.Launch(cmd).Wait().WantStatus(0)
}

func (n *node) awaitRollout(t *testing.T, namespace, deployment string) {
	t.Helper()
	if result := n.run(t, "kubectl", "rollout", "status", patience, "--namespace", namespace, "deployment/"+deployment); result.Status != 0 {
		t.Fatalf("%s\n%s", result, n.run(t, "kubectl", "describe", "pods", "--namespace", namespace).Stdout)
	}
}

// pods returns the names of the pods whose app.kubernetes.io/name is app.
func (n *node) pods(t *testing.T, app string) []string {
	t.Helper()
	return strings.Fields(n.kubectl(t, "get", "pods", "-l", "app.kubernetes.io/name="+app, "-o", "jsonpath={.items[*].metadata.name}"))
}

func (n *node) field(t *testing.T, object, path string) string {
	t.Helper()
	return n.kubectl(t, "get", object, "-o", "jsonpath={"+path+"}")
}

// shell runs a script in a pod's container named app.
func (n *node) shell(t *testing.T, pod, script string) testnet.Result {
	t.Helper()
	return n.run(t, "kubectl", "exec", pod, "-c", "app", "--", "sh", "-c", script)
}

// describeOnFailure shows the state of the cluster if the test fails.
func (n *node) describeOnFailure(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(n.run(t, "sh", "-c", `exec 2>&1
				kubectl get pods -A -o wide
				kubectl get events -A --field-selector type=Warning
				kubectl logs -l app.kubernetes.io/name --all-containers --prefix --tail=25`).Stdout)
		}
	})
}
