package ocihook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	soundConfig = `{"annotations": {"egressbox.profile": "ci"}, "process": {"capabilities": {"bounding": ["CAP_CHOWN"]}},
		"mounts": [{"destination": "/etc/resolv.conf", "source": "/made/resolv.conf"}],
		"linux": {"namespaces": [{"type": "pid"}, {"type": "network", "path": "/run/netns/one"}]}}`
	soundList  = `[{"id": "other", "image": "gone"}, {"id": "0123456789abcdef", "image": "img", "names": ["web"]}]`
	bundle     = "overlay-containers/0123456789abcdef/userdata"
	configFile = bundle + "/config.json"
	listFile   = "overlay-containers/containers.json"
)

// readWith makes a sound store, with the files given in place of its own.
func readWith(t *testing.T, bundle, status string, changed map[string]string) (Container, error) {
	t.Helper()
	store := t.TempDir()
	for _, files := range []map[string]string{{
		bundle + "/config.json": soundConfig, listFile: soundList,
		"overlay-images/img/manifest": `{"annotations": {"other": "x"}}`, "overlay-images/img/=signature": "\x00not JSON",
	}, changed} {
		for name, content := range files {
			path := filepath.Join(store, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	input, _ := json.Marshal(map[string]any{"id": "0123456789abcdef", "pid": 7, "status": status, "bundle": filepath.Join(store, bundle)})
	return Read(strings.NewReader(string(input)))
}

func TestReadDescribesASoundContainer(t *testing.T) {
	for name, c := range map[string]struct {
		bundle, wantName string
		changed          map[string]string
	}{
		"podman's":         {bundle, "web", nil},
		"a volatile one":   {bundle, "web", map[string]string{listFile: "[]", "overlay-containers/volatile-containers.json": soundList}},
		"from --rootfs":    {bundle, "web", map[string]string{listFile: strings.Replace(soundList, `"img"`, `""`, 1)}},
		"another engine's": {"task/0123456789abcdef", "0123456789ab", nil},
	} {
		got, err := readWith(t, c.bundle, "creating", c.changed)
		if want := (Container{PID: 7, Name: c.wantName, Profile: "ci", Bundle: got.Bundle, ResolvConf: "/made/resolv.conf"}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	config := func(old, replacement string) map[string]string {
		return map[string]string{configFile: strings.Replace(soundConfig, old, replacement, 1)}
	}
	for name, c := range map[string]struct {
		changed map[string]string
		want    string
	}{
		"a misspelling":         {config("egressbox.profile", "egressbox.profil"), "names no profile"},
		"an empty profile":      {config(`"ci"`, `""`), "names no profile"},
		"the host's network":    {config(`"network"`, `"ipc"`), "host's network"},
		"another's network":     {config("/run/netns/one", "/proc/9/ns/net"), "joins the network"},
		"a pod's network":       {config(`"ci"`, `"ci", "io.kubernetes.cri-o.SandboxID": "pod"`), "joins the network"},
		"NET_RAW":               {config("CAP_CHOWN", "CAP_NET_RAW"), "--cap-drop NET_RAW"},
		"NET_ADMIN, in any set": {config(`"bounding"`, `"ambient": ["cap_net_admin"], "bounding"`), "--cap-drop NET_ADMIN"},
		"no list of them":       {config(`"capabilities"`, `"other"`), "not limited"},
		"a broken config.json":  {config("{", "["), "config.json"},
		"the image's choice":    {map[string]string{"overlay-images/img/=second": `{"Annotations": {"n": 1, "egressbox.profile": "ci"}}`}, "image itself"},
		"an image elsewhere":    {map[string]string{listFile: strings.Replace(soundList, "img", "gone", 1)}, "may be the image's own"},
		"no record":             {map[string]string{listFile: "[]"}, "may be the image's own"},
	} {
		if _, err := readWith(t, bundle, "created", c.changed); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	if _, err := readWith(t, bundle, "running", nil); err == nil || !strings.Contains(err.Error(), "createRuntime") {
		t.Errorf("a hook that comes too late: got %v", err)
	}
	for _, input := range []string{"", "{}", `{"id": "a", "pid": 1, "bundle": "relative"}`} {
		if _, err := Read(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), "not the state") {
			t.Errorf("%q: got %v", input, err)
		}
	}
}
