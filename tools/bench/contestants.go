package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// serverAddress is where Squid and tinyproxy listen, on the test network's own loopback.
const serverAddress = "127.0.0.1:3128"

// A holder keeps one sandbox for many commands.
type holder string

const (
	goProgram    holder = "go"
	startCommand holder = "start"
)

// A contestant is a sandbox around the client, a proxy beside it, or nothing at all.
type contestant struct {
	name                 string
	program, versionFlag string
	// wrap comes between a sandbox's program and the command; serve starts a proxy, in the user's home.
	wrap, serve []string
	route       route // empty: it has no network
	holder      holder
	way         way
	env         []string
	// asRoot is for one that needs /dev/net/tun, which some systems close to other users.
	asRoot bool
	// The tables in which it appears.
	starts, carries bool
	isOut           bool
}

func (c contestant) isOurs() bool { return strings.HasPrefix(c.name, "egressbox") }

func (c contestant) isOursOrDirect() bool { return c.carries && (c.isOurs() || c.program == "") }

// around returns the words that run a command in the contestant, if that is a sandbox.
func (c contestant) around(command ...string) []string {
	if c.wrap == nil {
		return command
	}
	return slices.Concat([]string{c.program}, c.wrap, command)
}

func allContestants() []contestant {
	run := func(backend string) []string { return []string{"run", "--backend", backend, "--"} }
	return []contestant{
		{name: "direct", route: straight, carries: true},
		{name: "bwrap", program: "bwrap", versionFlag: "--version", wrap: bareBwrap(), starts: true},
		{name: "egressbox", program: "egressbox", versionFlag: "version", wrap: run("bwrap"), route: proxied, starts: true, carries: true},
		{name: "egressbox-captured", program: "egressbox", versionFlag: "version", wrap: run("bwrap"), route: straight, carries: true},
		{name: "egressbox-builtin", program: "egressbox", versionFlag: "version", wrap: run("builtin"), route: proxied, starts: true},
		{name: "egressbox-auto", program: "egressbox", versionFlag: "version", wrap: run("auto"), route: proxied, starts: true},
		{name: "egressbox-outside", program: "egressbox", versionFlag: "version", route: straight, way: fromOutside},
		{name: "egressbox-self", program: "egressbox", versionFlag: "version", route: straight, way: asSidecar},
		{name: "egressbox-gateway", program: "egressbox", versionFlag: "version", route: straight, way: asGateway},
		{name: "egressbox-go", holder: goProgram},
		{name: "egressbox-exec", program: "egressbox", versionFlag: "version", wrap: []string{"exec", sandboxName, "--"}, route: proxied, holder: startCommand},
		{name: "squid", program: "squid", versionFlag: "-v", serve: []string{"-N", "-n", "bench", "-f", "squid.conf"}, route: proxied, carries: true},
		{name: "tinyproxy", program: "tinyproxy", versionFlag: "-v", serve: []string{"-d", "-c", "tinyproxy.conf"}, route: proxied, carries: true},
		{name: "srt", program: "srt", versionFlag: "--version", wrap: []string{"--"}, route: proxied, starts: true, carries: true},
		{name: "codex", program: "codex", versionFlag: "--version", wrap: []string{"sandbox", "--"}, route: proxied, starts: true, carries: true},
		{name: "codex-captured", program: "codex", versionFlag: "--version", wrap: []string{"sandbox", "--transparent-tcp", "--"}, route: straight, asRoot: true, starts: true, carries: true},
	}
}

// bareBwrap has egressbox's namespaces, and no more files than a command needs to start.
func bareBwrap() []string {
	args := strings.Fields(`--unshare-user --unshare-net --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try
		--as-pid-1 --die-with-parent --new-session --ro-bind /usr /usr --dev /dev --proc /proc`)
	for _, dir := range []string{"/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			args = append(args, "--symlink", target, dir)
		} else {
			args = append(args, "--ro-bind-try", dir, dir)
		}
	}
	return append(args, "--")
}

// egressboxSettings allows the origin, the names below it, and more names that nothing uses.
func egressboxSettings(moreRules int) string {
	var rules strings.Builder
	for i := range moreRules {
		fmt.Fprintf(&rules, "\"%ssite%d.test\",\n", []string{"", "*."}[i%2], i)
	}
	return fmt.Sprintf(`{"network": {"allowedDomains": [%s"%s", "*.%[2]s"]}}`, &rules, allowedHost)
}

// The proxies log each request, as egressbox does, and have room for the most tunnels that a row opens.
var peerSettings = map[string]string{
	"~/squid.conf": `http_port {address}
acl listed dstdomain -n {host}
http_access allow listed
http_access deny all
cache deny all
cache_mem 0
access_log daemon:{home}/squid-access.log
cache_log {home}/squid.log
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname localhost
max_filedescriptors 12288
shutdown_lifetime 0 seconds
`,
	"~/tinyproxy.conf": `Listen {ip}
Port {port}
Timeout 600
MaxClients 6000
LogFile "{home}/tinyproxy.log"
LogLevel Connect
Filter "{home}/tinyproxy.filter"
FilterDefaultDeny Yes
`,
	"~/tinyproxy.filter": "^{host}$\n",
	"~/.srt-settings.json": `{"network": {"allowedDomains": ["{host}"], "deniedDomains": []},
"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`,
	"~/.codex/config.toml": `default_permissions = "p"
[features]
network_proxy = true
[permissions.p]
extends = ":workspace"
[permissions.p.network]
enabled = true
allow_local_binding = true
[permissions.p.network.domains]
"{host}" = "allow"
`,
}

func (b *bench) writeSettings() {
	b.user.WriteSettings(egressboxSettings(0))
	b.root.WriteSettings(egressboxSettings(0))
	ip, port, _ := strings.Cut(serverAddress, ":")
	fill := strings.NewReplacer("{host}", allowedHost, "{home}", b.user.Home, "{address}", serverAddress, "{ip}", ip, "{port}", port)
	for path, content := range peerSettings {
		b.user.WriteFile(path, fill.Replace(content))
		b.root.WriteFile(path, fill.Replace(content))
	}
}
