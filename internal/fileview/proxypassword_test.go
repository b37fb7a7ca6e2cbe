//go:build linux

package fileview

import (
	"net/url"
	"os"
	"testing"
)

func TestTheUpstreamProxysPasswordIsHidden(t *testing.T) {
	const proxy = "http://me:hunter2@proxy.example:3128"
	h := newHost(t, "etc/hosts", "etc/resolv.conf", "etc/nsswitch.conf", "etc/passwd", "etc/environment", "etc/profile.d/other.sh", "code/app/c.json")
	if err := os.WriteFile(h.path("etc/environment"), []byte("https_proxy="+proxy), 0o644); err != nil {
		t.Fatal(err)
	}
	h.in.systemRoot, h.in.Settings.Files.User = h.home, h.path("code/app/c.json")
	h.run(h.build(), `cat c.json ~/etc/environment`)

	h.in.Environ = append(h.in.Environ, "https_proxy="+proxy)
	h.in.Settings.Network.Upstream, _ = url.Parse(proxy)
	h.run(h.build(), `no 'cat c.json'; no 'cat ~/etc/environment'; cat ~/etc/profile.d/other.sh`)
}
