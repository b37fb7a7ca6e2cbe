//go:build unix

package sandbox_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/sandbox"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

func shown(kind sandbox.MountKind, path string) sandbox.Mount {
	return sandbox.Mount{Kind: kind, Path: path, Source: path}
}

const app = "/Users/me/app"

func workspace() sandbox.Plan {
	return sandbox.Plan{Mounts: []sandbox.Mount{
		shown(sandbox.ReadOnly, "/usr"),
		shown(sandbox.Writable, app),
		shown(sandbox.ReadOnly, app+"/.git"),
		{Kind: sandbox.HiddenFile, Path: app + "/deploy/prod/key"},
		{Kind: sandbox.Symlink, Path: "/etc", Source: "private/etc"},
		{Kind: sandbox.HiddenGlob, Path: app + "/**/.env*"},
		{Kind: sandbox.ReadOnlyGlob, Path: app + "/ci/*.yml"},
	}}
}

func servers() (sandbox.Plan, sandbox.Options) {
	plan := workspace()
	plan.Mounts = append([]sandbox.Mount{shown(sandbox.ReadOnly, "/private/var/run")}, plan.Mounts...)
	plan.Sockets = []string{"/private/var/run", app + "/deploy"}
	plan.Listen = sandbox.Listen{Any: true, Never: []uint16{7391}}
	return plan, sandbox.Options{HostPorts: []bridge.PortRange{{First: 5432, Last: 5433}}}
}

func TestGoldenProfiles(t *testing.T) {
	withServers, options := servers()
	for name, render := range map[string]func() ([]string, error){
		"workspace": func() ([]string, error) {
			return sandbox.SeatbeltArguments(workspace(), sandbox.Options{}, proxyPort, "")
		},
		"servers": func() ([]string, error) {
			return sandbox.SeatbeltArguments(withServers, options, proxyPort, ownTerminal)
		},
	} {
		arguments, err := render()
		check(t, err)
		got := arguments[1] + "\n; " + strings.Join(arguments[2:], "\n; ") + "\n"
		file := filepath.Join("..", "testdata", "seatbelt", name+".sb")
		if *update {
			check(t, os.WriteFile(file, []byte(got), 0o644))
		}
		want, err := os.ReadFile(file)
		check(t, err)
		if got != string(want) {
			t.Errorf("%s differs; run this test with -update and read the diff", file)
		}
	}
}

func TestProfileBeyondFiles(t *testing.T) {
	closed := newModel(t, workspace(), sandbox.Options{})
	plan, options := servers()
	open := newModel(t, plan, options)
	ip := func(protocol, end, host string, port int) request {
		return request{"protocol": protocol, end: host, "port": fmt.Sprint(port)}
	}
	socket := func(path string) request { return request{"protocol": "unix-socket", "path": path, "remote": path} }
	for _, c := range []struct {
		operation    string
		request      request
		closed, open bool
	}{
		{"network-outbound", ip("tcp", "remote", "localhost", proxyPort), true, true},
		{"network-outbound", ip("udp", "remote", "localhost", proxyPort), false, false},
		{"network-outbound", ip("tcp", "remote", "elsewhere", proxyPort), false, false},
		{"network-outbound", ip("tcp", "remote", "localhost", proxyPort+1), false, false},
		{"network-outbound", ip("tcp", "remote", "localhost", 5433), false, true},
		{"network-outbound", ip("tcp", "remote", "localhost", 5434), false, false},
		{"network-outbound", ip("udp", "remote", "elsewhere", 53), false, false},
		{"network-bind", ip("tcp", "local", "localhost", 3000), false, true},
		{"network-inbound", ip("tcp", "local", "localhost", 3000), false, true},
		{"network-bind", ip("udp", "local", "localhost", 3000), false, false},
		{"network-bind", ip("tcp", "local", "localhost", 7391), false, false},
		{"network-bind", ip("tcp", "local", "localhost", proxyPort), false, false},
		{"network-outbound", socket("/private/var/run/db.sock"), false, true},
		{"network-outbound", socket("/private/var/run/mDNSResponder"), false, false},
		{"network-outbound", socket(app + "/other.sock"), false, false},
		{"network-outbound", socket(app + "/deploy/s"), false, true},
		{"network-outbound", socket(app + "/deploy/prod/key"), false, false},
		{"network-outbound", socket(app + "/deploy/.env.sock"), false, false},
		{"network-bind", socket(app + "/deploy/s"), false, true},
		{"signal", request{"target": "same-sandbox"}, true, true},
		{"signal", request{"target": "others"}, false, false},
		{"process-info-pidinfo", request{"target": "same-sandbox"}, true, true},
		{"process-info-pidinfo", request{"target": "others"}, false, false},
		{"mach-priv-task-port", request{"target": "others"}, false, false},
		{"sysctl-read", request{"sysctl-name": "hw.ncpu"}, true, true},
		{"sysctl-read", request{"sysctl-name": "kern.procargs2"}, false, false},
		{"mach-lookup", request{"global-name": "com.apple.system.opendirectoryd.libinfo"}, true, true},
		{"mach-lookup", request{"global-name": "com.apple.SecurityServer"}, false, false},
		{"mach-lookup", request{"global-name": "com.apple.coreservices.launchservicesd"}, false, false},
		{"mach-lookup", request{"global-name": "com.apple.FSEvents"}, false, false},
		{"mach-lookup", request{"xpc-service-name": "com.apple.any.helper"}, false, false},
		{"sysctl-read", request{"sysctl-name": "kern.sysv.semmns"}, true, true},
		{"ipc-posix-shm-write-create", request{"ipc-posix-name": "/__KMP_REGISTERED_LIB_4321"}, true, true},
		{"ipc-posix-shm-read-data", request{"ipc-posix-name": "/psm_0a1b2c3d"}, false, false},
		{"file-read-data", request{"path": "/dev"}, true, true},
		{"file-read-data", request{"path": "/dev/disk0"}, false, false},
		{"file-read-metadata", request{"path": "/dev/ttys001"}, false, false},
		{"file-write-data", request{"path": "/private/var/tmp/sh-thd-1"}, false, false},
		{"system-fcntl", request{"fcntl-command": "3"}, true, true},
		{"system-fcntl", request{"fcntl-command": "110"}, false, false},
		{"file-read-data", request{"path": ownTerminal}, true, true},
		{"file-read-data", request{"path": "/dev/ttys001"}, false, false},
		{"file-read-data", request{"path": "/dev/ttys001", "extension": "com.apple.sandbox.pty"}, true, true},
		{"file-ioctl", request{"path": ownTerminal, "ioctl-command": "1074295912"}, true, true},
		{"file-ioctl", request{"path": ownTerminal, "ioctl-command": "2147578994"}, false, false}, // TIOCSTI
		{"file-read-metadata", request{"path": "/Users/me"}, true, true},
		{"file-read-data", request{"path": "/Users/me"}, false, false},
		{"file-read-metadata", request{"path": "/Users/me/.ssh"}, false, false},
		{"file-clone", request{"path": app + "/main.go"}, true, true},
		{"file-clone", request{"path": app + "/.env"}, false, false},
		{"file-write-unlink", request{"path": app + "/ci"}, false, false},
		{"file-write-unlink", request{"path": app + "/ci/notes"}, true, true},
	} {
		if a, b := closed.allows(c.operation, c.request), open.allows(c.operation, c.request); a != c.closed || b != c.open {
			t.Errorf("%s %v: allowed is %v, and %v with servers", c.operation, c.request, a, b)
		}
	}

	plan.Listen, plan.AllSockets = sandbox.Listen{Ports: []uint16{3000}}, true
	chosen := newModel(t, plan, options)
	if !chosen.allows("network-bind", ip("tcp", "local", "localhost", 3000)) || chosen.allows("network-bind", ip("tcp", "local", "localhost", 3001)) {
		t.Error("want port 3000 alone")
	}
	if !chosen.allows("network-outbound", socket(app+"/other.sock")) || chosen.allows("network-outbound", socket("/Users/me/agent.sock")) {
		t.Error("want all the sockets in view, and no others")
	}
}

func TestPathsNeverReachTheProfilesText(t *testing.T) {
	const odd = "/a\")) (allow default) ;\n=é"
	plan := sandbox.Plan{Sockets: []string{odd}, Mounts: []sandbox.Mount{shown(sandbox.Writable, odd), {Kind: sandbox.HiddenGlob, Path: odd + "/*.key"}}}
	arguments, err := sandbox.SeatbeltArguments(plan, sandbox.Options{}, proxyPort, odd)
	check(t, err)
	if strings.Contains(arguments[1], "allow default") {
		t.Errorf("the path is in the text:\n%s", arguments[1])
	}
	if m := newModel(t, plan, sandbox.Options{}); !m.can("read", odd+"/a.txt") || m.can("read", odd+"/a.key") {
		t.Error("the rules do not hold for that path")
	}
}

func TestWhatSeatbeltCannotEnforceIsRefused(t *testing.T) {
	for want, mount := range map[string]sandbox.Mount{
		`kind "scratch"`:   {Kind: sandbox.Scratch, Path: "/tmp"},
		`kind "generated"`: {Kind: sandbox.Generated, Path: "/etc/hosts"},
		`kind "overlay"`:   {Kind: sandbox.Overlay, Path: app, Source: app},
		"in another place": {Kind: sandbox.Writable, Path: app, Source: "/copy"},
		"terminals":        shown(sandbox.ReadOnly, "/"),
		"no braces":        {Kind: sandbox.HiddenGlob, Path: "/{a,b}"},
		"cannot hold 'é'":  {Kind: sandbox.HiddenGlob, Path: "/[é]"},
		"not closed":       {Kind: sandbox.HiddenGlob, Path: "/[a"},
		"is the most":      shown(sandbox.ReadOnly, "/"+strings.Repeat("a", 600<<10)),
	} {
		if _, err := sandbox.SeatbeltArguments(sandbox.Plan{Mounts: []sandbox.Mount{mount}}, sandbox.Options{}, proxyPort, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for last, refused := range map[uint16]bool{1024: false, 1025: true, 65535: true} {
		options := sandbox.Options{HostPorts: []bridge.PortRange{{First: 1, Last: last}}}
		if _, err := sandbox.SeatbeltArguments(sandbox.Plan{}, options, proxyPort, ""); (err != nil) != refused {
			t.Errorf("ports 1-%d: %v", last, err)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
