//go:build linux

package shared

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func readPackaging(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../../packaging", name))
	must(t, err)
	return string(content)
}

func lineAfter(t *testing.T, text, prefix string) string {
	t.Helper()
	_, rest, found := strings.Cut(text, "\n"+prefix)
	if !found {
		t.Fatalf("no line starts with %s", prefix)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

// An object holds what the test needs of any kind of Kubernetes object.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

func readManifest(t *testing.T) map[string]object {
	t.Helper()
	byKind := map[string]object{}
	for decoder := yaml.NewDecoder(strings.NewReader(readPackaging(t, "kubernetes/egressbox.yaml"))); ; {
		var next object
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return byKind
		}
		must(t, err)
		byKind[next.Kind] = next
	}
}

// The test network's /etc and /run are its own, so the volumes go where the manifest says.
func TestPackagedCommandsServeTheManifestsSettings(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary).WithDir("/")
	manifest := readManifest(t)
	pod := manifest["Deployment"].Spec.Template.Spec.Containers[0]
	volumes := map[string]map[string]string{
		"settings": manifest["ConfigMap"].Data,
		"tokens":   {"ci": "ci-0123456789abcdef", "agent": "agent-0123456789abcdef"},
	}
	for _, mount := range pod.Mounts {
		must(t, os.Mkdir(mount.Path, 0o755))
		t.Cleanup(func() { _ = os.RemoveAll(mount.Path) })
		if mount.Name == "state" {
			must(t, os.Chmod(mount.Path, 0o777))
		}
		for name, content := range volumes[mount.Name] {
			must(t, os.WriteFile(filepath.Join(mount.Path, name), []byte(content), 0o444))
		}
	}
	var imageArgs []string
	must(t, json.Unmarshal([]byte(lineAfter(t, readPackaging(t, "docker/Dockerfile"), "CMD ")), &imageArgs))
	unitArgs := strings.Fields(lineAfter(t, readPackaging(t, "systemd/egressbox-proxy.service"), "ExecStart=/usr/bin/egressbox "))

	origins := testnet.ClaimHost(t, "github.com", "api.example.com").Web()
	for i, args := range [][]string{pod.Args, imageArgs, unitArgs} {
		cmd := u.Command(testnet.Binary(t), args...)
		// No HOME, no PATH, and so no bwrap.
		cmd.Env = []string{"TMPDIR=/absent"}
		for _, variable := range pod.Env {
			cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
		}
		r := await(t, u, u.Launch(cmd))
		for _, port := range pod.Ports {
			if got := portOf(map[string]string{"proxy": r.proxy, "metrics": r.api}[port.Name]); i == 0 && got != strconv.Itoa(port.Number) {
				t.Errorf("the port %s is %s, and the manifest says %d", port.Name, got, port.Number)
			}
		}
		r.awaitReply("/healthz", `"status"`)
		r.curl("http", "ci:ci-0123456789abcdef", "https://"+origins.Name).WantStatus(0).WantStdout(testnet.Greeting)
		r.curl("socks5h", "agent:agent-0123456789abcdef", "https://api.example.com").WantStatus(0).WantStdout(testnet.Greeting)
		r.wantConnect("agent:agent-0123456789abcdef", origins.Address(443), http.StatusForbidden).Close()
		r.signal(syscall.SIGTERM)
		r.Wait().WantStatus(0)
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "systemd-analyze", "systemd")
	u := testnet.NewUser(t, testnet.Root)
	u = u.WithEnv("XDG_RUNTIME_DIR=" + u.Mkdir("~/run"))
	for unit, scope := range map[string]string{"egressbox.service": "--user", "egressbox-proxy.service": "--system"} {
		path := u.WriteFile(unit, strings.ReplaceAll(readPackaging(t, "systemd/"+unit), "/usr/bin/egressbox", testnet.Binary(t)))
		// An unknown key or a bad value is only a warning, which names the unit.
		u.Exec("systemd-analyze", "verify", scope, path).WantStatus(0).WantAbsent(unit)
	}
}
