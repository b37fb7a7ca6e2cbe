package runlink

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

const (
	releasedServe = `{"v":1,"address":"127.0.0.1:7391"}`
	releasedProxy = `{"v":1,"port":3128}`
)

func TestServePortsInEachFormat(t *testing.T) {
	const current, refused = `{"v":2,"address":"127.0.0.1:7391","proxyPort":3129}`, "refused"
	for _, c := range []struct{ serve, proxy, want string }{
		{"", "", "[]"},
		{"", releasedProxy, "[]"},
		{releasedServe, "", "[7391]"},
		{releasedServe, releasedProxy, "[7391 3128]"},
		{releasedServe, "{", refused},
		{releasedServe, `{"v":1}`, refused},
		{releasedServe, `{"v":2,"port":3128}`, refused},
		{current, "", "[7391 3129]"},
		{current, releasedProxy, "[7391 3129]"},
		{current, "{", "[7391 3129]"},
		{`{"v":2,"address":"127.0.0.1:7391"}`, "", refused},
		{`{"v":3,"address":"127.0.0.1:7391","proxyPort":3129}`, "", refused},
		{`{"v":1}`, "", refused},
	} {
		dir := t.TempDir()
		startServe(t, dir) // for its lock
		for name, content := range map[string]string{"serve.json": c.serve, "proxy.json": c.proxy} {
			if content != "" {
				must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
			}
		}
		ports, err := ServePorts(dir)
		got := fmt.Sprint(ports)
		if err != nil {
			got = refused
		}
		if got != c.want {
			t.Errorf("%+v: got %v, %v", c, ports, err)
		}
	}
}

// The released reader refuses every port unless the version is 1, and knows no proxyPort.
func TestAnnouncementReplacesAStaleProxyFileAndIsSafeForAReleasedRun(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "proxy.json"), []byte(releasedProxy), 0o600))
	s := startServe(t, dir)
	for proxyPort, want := range map[uint16]struct{ file, ports string }{
		0:    {releasedServe, "[7391]"},
		3129: {`{"v":2,"address":"127.0.0.1:7391","proxyPort":3129}`, "[7391 3129]"},
	} {
		must(t, s.Announce(netip.MustParseAddrPort(DefaultAddress), proxyPort))
		content, err := os.ReadFile(filepath.Join(dir, "serve.json"))
		must(t, err)
		if ports, err := ServePorts(dir); err != nil || fmt.Sprint(ports) != want.ports || string(content) != want.file {
			t.Errorf("%s gives %v, %v", content, ports, err)
		}
	}
}
