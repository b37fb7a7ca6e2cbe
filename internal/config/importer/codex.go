package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/policy"
)

func readCodex(d *draft, file value) {
	top, permissions := chooseCodexProfile(d, file)
	d.files.protected = []string{".codex", ".agents"}
	readCodexApprovals(d, top.get("approval_policy"))
	readCodexVariables(d, top.get("shell_environment_policy"))
	for _, name := range top.names() {
		if strings.HasPrefix(name, "allowed_") || name == "experimental_network" || name == "rules" {
			d.withhold(toAll, top.get(name).key, "this is an administrator's requirement; write it in egressbox's file for administrators")
		}
	}
	switch mode := top.get("sandbox_mode").oneOf("read-only", "workspace-write", "danger-full-access"); {
	case mode == "danger-full-access" || mode == "" && permissions == ":danger-full-access":
		d.grantProject()
		d.files.protected = nil
		d.notef("danger-full-access: left out, so the sandbox stays on; --sandbox full-access switches it off")
	case mode == "workspace-write":
		readCodexWorkspace(d, top)
	case mode == "read-only":
		d.Isolation.Network = policy.Off
	case permissions != "":
		top.skip("default_permissions")
		readCodexPermissions(d, top, permissions)
	default:
		d.Isolation.Network = policy.Off
		readCodexProjects(d, top)
	}
	top.leaveOutRest("these are not in force, or are the agent's own business")
	d.notef("these are the limits of the commands that Codex runs; to run Codex itself, add --preset codex --network filtered")
}

// chooseCodexProfile takes one profile alone, since Codex's replace the top level's grants, and ours add to them.
func chooseCodexProfile(d *draft, file value) (top value, permissions string) {
	profiles, chosen := file.get("profiles"), file.get("profile").text()
	others := slices.Concat(profiles.names(), file.get("permissions").names())
	if d.Profile == "" || !slices.Contains(others, d.Profile) || slices.Contains(profiles.names(), d.Profile) {
		chosen = cmp.Or(d.Profile, chosen)
	} else {
		permissions = d.Profile
	}
	if chosen != "" && !slices.Contains(profiles.names(), chosen) {
		d.failf("there is no profile %.80q; the file has: %s", chosen, cmp.Or(strings.Join(others, ", "), "none"))
	}
	top = file.overlaid(profiles.get(chosen))
	top.skip("profile", "profiles", "permissions")
	if permissions != "" {
		delete(top.object(), "sandbox_mode")
	}
	permissions = cmp.Or(permissions, top.child("default_permissions", top.object()["default_permissions"]).text())
	isInForce := func(name string) bool {
		return name == chosen || name == permissions && top.object()["sandbox_mode"] == nil
	}
	if others = slices.DeleteFunc(others, isInForce); len(others) > 0 {
		d.notef("the profiles %s: left out; import one with --profile NAME", strings.Join(others, ", "))
	}
	return top, permissions
}

func readCodexApprovals(d *draft, asking value) {
	if asking.isObject() {
		d.Approvals.Policy = config.AskNever
		d.notef("%s: egressbox has no switch for each kind of question, so it denies without asking", asking.key)
		return
	}
	switch asking.oneOf("untrusted", "on-request", "on-failure", "never") {
	case "untrusted":
		d.Approvals.Policy = config.AskUntrusted
	case "never":
		d.Approvals.Policy = config.AskNever
	}
}

func readCodexVariables(d *draft, variables value) {
	if inherit := variables.get("inherit").oneOf("all", "core", "none"); inherit == "core" || inherit == "none" {
		d.Environment.Inherit = config.InheritMinimal
		if inherit == "none" {
			d.notef("%s.inherit: the least that a command gets is PATH, HOME and the like", variables.key)
		}
	}
	variables.skip("ignore_default_excludes", "experimental_use_profile", "set")
	keepsSet := true
	for _, name := range variables.unseen() {
		if filter := variables.get(name); filter.isSet() {
			d.Environment.Inherit = config.InheritMinimal
			d.notef("%s: egressbox has no such filter, so a command gets only the basic variables; name others in environment.pass", filter.key)
			keepsSet = keepsSet && name == "exclude" // the others filter what is set, too
		}
	}
	if keepsSet {
		d.setVariables(variables.get("set"))
	} else {
		variables.leaveOut("a filter may remove them", "set")
	}
}

// readCodexProjects follows Codex where no mode is set: it writes only in a project that is trusted.
func readCodexProjects(d *draft, top value) {
	projects := top.get("projects")
	for _, root := range projects.names() {
		if projects.get(root).get("trust_level").text() != "trusted" {
			continue
		}
		clean, ok := d.grantedPath(entry{projects.key, root})
		if !ok || !path.IsAbs(clean) {
			continue
		}
		inner := &draft{job: d.job, hosts: hostDraft{withheld: d.hosts.withheld}, files: fileDraft{withheld: d.files.withheld, protected: d.files.protected}}
		readCodexWorkspace(inner, top)
		written := inner.finish()
		written.Isolation.Mode = cmp.Or(written.Isolation.Mode, config.WorkspaceWrite)
		written.Isolation.Network = cmp.Or(written.Isolation.Network, policy.Filtered)
		if d.Projects == nil {
			d.Projects = map[string]*settings{}
		}
		d.Projects[d.spell(clean)] = written
	}
	d.notef("sandbox_mode is not set, so only the projects that Codex trusts are writable")
}

func readCodexWorkspace(d *draft, top value) {
	workspace := top.get("sandbox_workspace_write")
	d.grantProject()
	for _, root := range workspace.get("writable_roots").entries() {
		d.grantCodexRoot(root)
	}
	workspace.skip("exclude_tmpdir_env_var", "exclude_slash_tmp") // a sandbox has its own
	readCodexNetwork(d, workspace.get("network_access").isTrue(), codexProxy(top))
	d.distrustRest(workspace, toAll)
}

func (d *draft) grantCodexRoot(root entry) {
	if strings.IndexAny(root.text, "/~") == 0 || d.isWindowsPath(root.text) {
		d.grantCodexWrite(root)
	} else {
		d.notef("%s: left out; there it is relative to the settings file, so write it in full", root)
	}
}

// grantCodexWrite keeps read-only in a folder what Codex does.
func (d *draft) grantCodexWrite(folder entry) {
	clean, ok := d.grantedPath(folder)
	if !ok {
		return
	}
	if d.files.write = append(d.files.write, pathRule{clean, folder, true}); !within(clean, project) {
		for _, name := range []string{".git", ".codex", ".agents"} {
			d.files.denyWrite = append(d.files.denyWrite, pathRule{path: path.Join(fsutil.EscapeGlob(clean), name), from: folder})
		}
	}
}

// codexProxy returns features.network_proxy as a table.
func codexProxy(top value) value {
	proxy := top.child("features", top.object()["features"]).get("network_proxy")
	if !proxy.isObject() && proxy.raw != nil {
		return proxy.child(proxy.key, map[string]any{"enabled": proxy.isTrue()})
	}
	return proxy
}

// readCodexNetwork holds to a list of domains even where Codex's proxy is off and does not.
func readCodexNetwork(d *draft, isOn bool, proxy value, more ...value) {
	if !isOn {
		d.Isolation.Network = policy.Off
		return
	}
	isFiltered := proxy.get("enabled").isTrue()
	for _, section := range append(more, proxy) {
		domains := section.get("domains")
		allowed, denied := section.get("allowed_domains").entries(), section.get("denied_domains").entries()
		for _, pattern := range domains.names() {
			if e := (entry{domains.key, strings.TrimSpace(pattern)}); domains.get(pattern).oneOf("allow", "deny", "none") == "allow" {
				allowed = append(allowed, e)
			} else {
				denied = append(denied, e)
			}
		}
		isFiltered = isFiltered || len(allowed)+len(denied) > 0
		d.allowHostsOrAll(withApexes(allowed)...)
		d.denyHosts(withApexes(denied)...)
		if mode := section.get("mode"); mode.oneOf("full", "limited") == "limited" {
			d.withhold(toHosts, mode.key, "it allows only requests that read; list the hosts again, with rules in network.requests")
		}
		section.leaveOut("add what you need to network.allowUnixSockets", "unix_sockets", "allow_unix_sockets", "dangerously_allow_all_unix_sockets")
		section.leaveOut("name each private host in network.allowPrivate", "allow_local_binding")
		section.leaveOut("egressbox sets up its own proxy", "proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp", "allow_upstream_proxy", "dangerously_allow_non_loopback_proxy")
		d.distrustRest(section, toHosts)
	}
	if !isFiltered && !d.hosts.withheld {
		d.Isolation.Network = policy.Open
	}
}

// withApexes spells out **.example.com, which is the name and all below it.
func withApexes(entries []entry) (all []entry) {
	for _, e := range entries {
		if domain, ok := strings.CutPrefix(e.text, "**."); ok {
			all = append(all, entry{e.key, domain}, entry{e.key, "*." + domain})
		} else {
			all = append(all, e)
		}
	}
	return all
}
