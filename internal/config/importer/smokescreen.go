package importer

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// maxCopiedRules bounds the services times the global rules.
const maxCopiedRules = 100_000

// readSmokescreen takes an ACL, or the main file, which names one.
func readSmokescreen(d *draft, top value) {
	d.Approvals.Policy = config.AskNever
	d.grantProject() // it confines no files
	isACL := slices.ContainsFunc([]string{"services", "default", "global_allow_list", "global_deny_list"}, func(name string) bool {
		return slices.Contains(top.names(), name)
	})
	if isACL {
		readACL(d, top)
		d.notef("an ACL holds no ranges; if Smokescreen's main file or its flags deny some, import that file, or add them to network.deniedDomains")
		return
	}
	d.denyHosts(slices.Concat(top.get("deny_ranges").entries(), top.get("deny_addresses").entries())...)
	top.leaveOut("a rule for a range would allow its addresses themselves; name each private host in network.allowPrivate",
		"allow_ranges", "allow_addresses", "unsafe_allow_private_ranges")
	named := top.get("acl_file")
	top.leaveOutRest("those are for flags of serve, for clients and for authority, or have no equal")
	if !named.isSet() {
		d.notef("there is no acl_file, so no host is allowed")
		return
	}
	// Smokescreen goes by its working folder, which is most often the file's own.
	path := named.text()
	if beside := filepath.Join(filepath.Dir(d.File), path); !filepath.IsAbs(path) && exists(beside) {
		path = beside
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		d.notef("%s: there is no such file here, so no host is allowed; correct the path, and import again", named.entry())
		return
	}
	content, err := readFile(path)
	if err == nil && config.RecognizePeer(path, content) != config.Smokescreen {
		err = notRecognized(path)
	}
	var acl value
	if err == nil {
		acl, err = d.decode(path, config.Smokescreen, content)
	}
	if err != nil {
		d.failf("acl_file: %v", err)
		return
	}
	readACL(d, acl)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readACL makes a profile of each service. The default is one too, since the top level would add to all.
func readACL(d *draft, acl value) {
	acl.get("version").oneOf("v1")
	d.denyHosts(acl.get("global_deny_list").entries()...)
	global, services, fallback := acl.get("global_allow_list").entries(), acl.get("services").items(), acl.get("default")
	acl.leaveOut(noEqual, "unsafe_allow_wildcards_across_public_suffixes")
	d.distrustRest(acl, toHosts)
	if len(services) == 0 && fallback.raw != nil {
		readService(d, fallback, global)
		return
	}
	if len(services)*(len(global)+len(d.hosts.denied)) > maxCopiedRules {
		d.failf("the services times the global rules come to more than %d; import the services in parts", maxCopiedRules)
		return
	}
	d.Profiles = map[string]*settings{}
	add := func(name string, service value) {
		if !accepts(d.job, "profiles", name, struct{}{}) || d.Profiles[name] != nil {
			d.failf("services: the name %.80q is empty or taken, or holds an invisible character; give each a plain one of its own", name)
		}
		inner := &draft{job: d.job, hosts: hostDraft{denied: slices.Clip(d.hosts.denied), doubted: slices.Clip(d.hosts.doubted), withheld: d.hosts.withheld}}
		readService(inner, service, global)
		inner.finishHosts()
		d.Profiles[name] = &inner.settings
	}
	for _, service := range services {
		name := service.get("name").entry().text
		service.key += "." + name
		add(name, service)
	}
	if fallback.raw != nil {
		add("default", fallback)
	}
	d.notef(`each service is a profile; give each client of the shared proxy an entry in clients, with its "profile"`)
}

func readService(d *draft, service value, global []entry) {
	if action := service.get("action").oneOf("enforce", "report", "open"); action == "report" || action == "open" {
		d.Isolation.Network = policy.Open
	}
	for _, e := range slices.Concat(service.get("allowed_domains").entries(), global) {
		if rule, err := policy.ParseAllowRule(e.text); err == nil && (isAddress(rule) || hasPort(rule)) {
			d.notef("%s: left out; there a rule opens no private address and names no port, but here it would", e)
		} else {
			d.allowHosts(e)
		}
	}
	// A header that is added may be what holds a client to one account.
	for _, name := range []string{"mitm_domains", "allowed_domains_mitm"} {
		intercepted := service.get(name)
		for _, item := range intercepted.items() {
			if item.get("add_headers").isSet() {
				d.doubtHosts(item.get("domain").entry())
			}
		}
		service.leaveOut(noEqual, name)
	}
	service.leaveOut("one upstream proxy serves all hosts", "allowed_external_proxies")
	service.skip("name", "project")
	d.distrustRest(service, toHosts)
}

func hasPort(rule policy.Rule) bool {
	_, ports := config.SplitRule(rule)
	return ports != ""
}
