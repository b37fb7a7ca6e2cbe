package importer

import (
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/sensitive"
)

// srtProtected is what srt, and so Claude Code and fence, never let a command write.
func srtProtected() []string {
	return []string{
		".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".gitconfig", ".gitmodules", ".ripgreprc", ".mcp.json",
		".vscode", ".idea", ".claude/commands", ".claude/agents",
	}
}

func readSRT(d *draft, top value) {
	// With no program around it, srt asks nobody.
	d.Approvals.Policy = config.AskNever
	readRuntime(d, top, func(e entry, _ bool) []entry { return []entry{e} })
	d.distrustRest(top, toAll)
}

// An anchor gives each place that a path of the file stands for.
type anchor func(e entry, isDenial bool) []entry

// readRuntime reads srt's keys, which are also the "sandbox" of Claude Code.
func readRuntime(d *draft, top value, anchored anchor) {
	d.files.protected = srtProtected()
	readRuntimeNetwork(d, top.get("network"))
	files := top.get("filesystem")
	paths := func(name string, isDenial bool) (all []entry) {
		for _, item := range files.get(name).items() {
			if e := runtimePath(item, isDenial); e.text != "" {
				all = append(all, anchored(e, isDenial)...)
			}
		}
		return all
	}
	d.grant(&d.files.read, true, paths("allowRead", false)...)
	d.grant(&d.files.write, false, paths("allowWrite", false)...)
	d.deny(&d.files.denyRead, paths("denyRead", true)...)
	d.deny(&d.files.denyWrite, paths("denyWrite", true)...)
	files.leaveOut("there it lets a command write .git/config, which egressbox never does", "allowGitConfig")
	files.leaveOut("put the settings in the administrator's file to hold users to them", "allowManagedReadPathsOnly")
	d.distrustRest(files, toFiles)
	readCredentials(d, top.get("credentials"), anchored)

	d.Isolation.AllowTrustService = top.get("enableWeakerNetworkIsolation").isTrue()
	top.leaveOut(noEqual, "ignoreViolations", "enableWeakerNestedSandbox", "allowAppleEvents", "mandatoryDenySearchDepth")
	top.leaveOut("egressbox needs no such setting", "allowPty", "ripgrep", "seccomp", "bwrapPath", "socatPath", "javaAgentJarPath", "windows")
}

// runtimePath reads a string, or {"path": ..., "literal": true}.
func runtimePath(item value, isDenial bool) entry {
	if !item.isObject() {
		return item.entry()
	}
	e := entry{item.key, item.get("path").text()}
	switch {
	case e.text == "" || !item.get("literal").isTrue():
		item.failf(`%s: expected a string, or "path" with "literal": true`, item.key)
	case isDenial:
		e.text = fsutil.EscapeGlob(e.text)
	case strings.ContainsAny(e.text, "*?"):
		item.notef("%s: left out; a grant cannot hold * or ?", e)
		return entry{}
	}
	return e
}

func readRuntimeNetwork(d *draft, network value) {
	d.allowHosts(network.get("allowedDomains").entries()...)
	d.denyHosts(network.get("deniedDomains").entries()...)
	d.denyHosts(network.get("deniedResolvedAddresses").entries()...)
	isStrict, isManaged := network.get("strictAllowlist").isTrue(), network.get("allowManagedDomainsOnly").isTrue()
	d.Network.StrictAllowlist = isStrict || isManaged
	d.allowSockets(network.get("allowUnixSockets").entries(), network.get("allowAllUnixSockets").isTrue())
	leaveOutLocalBinding(network)
	for _, name := range []string{"httpProxyPort", "socksProxyPort"} {
		if port := network.get(name); port.isSet() {
			d.withhold(toHosts, port.key, "a proxy of yours does the filtering there; name it in network.upstreamProxy")
		}
	}
	parent := network.get("parentProxy")
	for _, name := range []string{"https", "http"} {
		if proxy := parent.get(name); proxy.isSet() {
			d.useProxy(proxy)
		}
	}
	parent.leaveOut("every host goes through the one upstream proxy", "noProxy")
	d.distrustRest(parent, toHosts)
	// Another program judges the requests to these.
	for _, e := range network.get("mitmProxy").get("domains").entries() {
		d.doubtHosts(e)
	}
	network.leaveOut(noEqual, "deniedDomainReasons", "tlsTerminate", "allowMachLookup", "allowPlaintextHeaderSet")
	d.distrustRest(network, toHosts)
}

func leaveOutLocalBinding(network value) {
	network.leaveOut("on Linux a command can always listen, and this key of ours would show its ports on the host", "allowLocalBinding")
}

func readCredentials(d *draft, credentials value, anchored anchor) {
	for _, file := range credentials.get("files").items() {
		e := file.get("path").entry()
		if e.text == "" {
			d.failf(`%s: an entry has no "path"`, file.key)
			continue
		}
		d.deny(&d.files.denyRead, anchored(e, true)...)
		if file.get("mode").text() != "deny" {
			d.notef("%s: it is hidden, not masked", e)
		}
	}
	for _, variable := range credentials.get("envVars").items() {
		e := variable.get("name").entry()
		// One that looks secret by its name is never inherited.
		if _, isSet := d.Environment.Set[e.text]; isSet || !sensitive.Pair(e.text, "a value") {
			d.setVariable(e.text, "")
		}
		if variable.get("mode").text() != "deny" {
			d.notef("%s: it is withheld, not masked; an entry in credentials gives the command a placeholder for it", e)
		}
	}
	credentials.leaveOut(noEqual, "allowPlaintextInject")
	d.distrustRest(credentials, toAll)
}
