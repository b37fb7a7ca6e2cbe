package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// A role says how far a layer is believed.
type role uint8

const (
	ordinary      role = iota
	administrator      // as ordinary, and its denials hold
	invocation         // a flag or a variable: it outranks a repository's single values
	restricting        // it only tightens
)

// A contributor is a file, or the flags, with what a strict allowlist is made of.
type contributor struct {
	role    role
	allowed []policy.Rule
	presets []string
	strict  Source
	// hasVanished keeps the allow rules for requests, since those deny all that they leave out.
	hasVanished bool
	// granting are the keys whose lists count only if the allowlist is strict.
	granting, ignored []change
	// confinement is the first setting that asks for a sandbox, and denial the first that denies.
	confinement, denial Source
}

// A merger builds Settings from layers, the lowest first.
type merger struct {
	*Settings
	*contributor // whose layer is being merged
	change       // what is being merged

	setByInvocation map[string]Source
	actions         Actions
	gatesActions    bool
	actionFloors    map[string]Sourced[Choice]
	adminChoseApp   bool
	adminHoldsGlobs Source
	adminCommands   map[Source]bool
	// tightenOnly are the projects' entries that may only tighten.
	tightenOnly []*layer
}

func newMerger() *merger {
	return &merger{
		Settings: &Settings{
			Isolation:   Isolation{Mode: Sourced[Mode]{Value: WorkspaceWrite}, Backend: sandbox.Auto},
			Network:     Network{Policy: policy.Settings{Mode: policy.Filtered}, UpstreamFromHost: true, ProxyEnv: true},
			Environment: Environment{Inherit: InheritSafe, Set: map[string]string{}},
			Approvals:   Approvals{Policy: AskOnRequest, Timeout: time.Minute, Reviewer: ReviewByUser},
			Clients:     map[string]Client{},
			sources:     map[string]Source{},
		},
		setByInvocation: map[string]Source{},
		actions:         Actions{Push: Ask, OpenPullRequest: Ask, ReviewOrMerge: Ask, Tracker: Ask, OtherWrite: Ask},
		actionFloors:    map[string]Sourced[Choice]{},
		adminCommands:   map[Source]bool{},
	}
}

func (m *merger) merge(from *contributor, layers ...*layer) {
	m.contributor = from
	for _, l := range layers {
		for _, m.change = range l.changes {
			m.apply(m)
		}
	}
}

func (m *merger) noticef(format string, args ...any) {
	m.Notices = append(m.Notices, printable.Line(fmt.Sprintf(format, args...)))
}

// ignore notes that the current key was left out, in whole or in part.
func (m *merger) ignore() {
	if last := len(m.ignored) - 1; last < 0 || m.ignored[last].key != m.key {
		m.ignored = append(m.ignored, m.change)
	}
}

func (m *merger) confinesIf(confines bool) {
	if confines && m.confinement == "" {
		m.confinement = m.source
	}
}

func (m *merger) denies() {
	m.confinesIf(true)
	if m.denial == "" {
		m.denial = m.source
	}
}

// holds reports whether choice is one that no other layer can outweigh.
func (m *merger) holds(choice Choice) bool {
	return choice != Allow && (m.role == administrator || m.role == restricting)
}

func sourceIf(condition bool, source Source) Source {
	if condition {
		return source
	}
	return ""
}

func (m *merger) addAllowed(rules []policy.Rule) {
	m.allowed = append(m.allowed, rules...)
	if m.role != restricting {
		m.Network.Policy.Allow = append(m.Network.Policy.Allow, rules...)
	} else if len(rules) > 0 {
		m.granting = append(m.granting, m.change)
	}
}

func (m *merger) addPresets(names []Sourced[string]) {
	for _, name := range names {
		if !slices.Contains(m.presets, name.Value) {
			m.presets = append(m.presets, name.Value)
		}
	}
	if m.role != restricting {
		addWords(m, "presets", &m.Presets, names)
	} else if len(names) > 0 {
		m.granting = append(m.granting, m.change)
	}
}

func (m *merger) setStrict(strict bool) {
	if m.strict = sourceIf(strict, m.source); strict {
		m.denies()
	}
}

// addProtected moves globs to DenyWrite, which means the same and takes them.
func (m *merger) addProtected(paths [][]Path) {
	for _, path := range slices.Concat(paths...) {
		if path.IsGlob {
			m.Filesystem.DenyWrite = append(m.Filesystem.DenyWrite, path)
		} else {
			m.Isolation.Protected = append(m.Isolation.Protected, path)
		}
	}
}

func (m *merger) addPublished(ports []Sourced[PublishedPort]) {
	for _, port := range ports {
		if id := itemKey("network.publish", port.Value.String()); m.sources[id] == "" {
			m.sources[id] = port.Source
			m.Network.Publish = append(m.Network.Publish, port.Value)
		}
	}
}

func (m *merger) setUpstream(proxy upstream) {
	if m.role != restricting {
		m.Network.Upstream, m.Network.UpstreamFromHost = proxy.address, proxy.fromHost
		m.sources[m.key] = m.source
	} else if proxy != (upstream{m.Network.Upstream, m.Network.UpstreamFromHost}) {
		m.ignore()
	}
}

func (m *merger) addRequests(rules []RequestRule) {
	for _, rule := range rules {
		if rule.Decision != Allow {
			m.denies()
		} else if m.role == restricting && !m.hasVanished {
			m.ignore()
			continue
		}
		rule.TightenOnly = m.holds(rule.Decision)
		m.Network.Requests = append(m.Network.Requests, rule)
	}
}

func (m *merger) passVariables(names []Sourced[string]) {
	addWords(m, "environment.pass", &m.Environment.Pass, names)
	for _, name := range names {
		delete(m.Environment.Set, name.Value)
	}
}

func (m *merger) setVariables(variables []named[string]) {
	for _, variable := range variables {
		m.Environment.Set[variable.name] = variable.Value
		m.sources[itemKey("environment.set", variable.name)] = variable.Source
	}
}

func (m *merger) addCommands(rules []CommandRule) {
	for _, rule := range rules {
		if m.role == restricting && (rule.Decision == Allow || rule.Outside) {
			m.ignore()
			if rule.Outside = false; rule.Decision == Allow {
				continue
			}
		}
		if m.role == administrator {
			m.adminCommands[rule.Source] = true
		}
		m.Commands = append(m.Commands, rule)
	}
}

func (m *merger) addCredentials(credentials []Credential) {
	m.Credentials = append(m.Credentials, credentials...)
}

func (m *merger) addClients(clients []named[Client]) {
	if m.inputs != nil && m.inputs.isForClient {
		return
	}
	for _, client := range clients {
		m.Clients[client.name] = client.Value
		m.sources[itemKey("clients", client.name)] = client.Source
	}
}

func (m *merger) setAuthority(files Authority) {
	if m.role == restricting {
		m.ignore()
	} else {
		m.Authority, m.sources[m.key] = &files, m.source
	}
}

func (m *merger) setAction(name string, current *Choice, choice Choice) {
	floor := m.actionFloors[name]
	switch {
	case m.role == restricting && current.Stricter(choice) != choice:
		m.ignore()
	case m.role != administrator && floor.Value.Stricter(choice) != choice:
		m.noticef("%s: %s stays %q, which the administrator set at %s", m.source, name, floor.Value, floor.Source)
		*current, m.sources[name] = floor.Value, floor.Source
	default:
		*current, m.sources[name] = choice, m.source
	}
	if m.holds(choice) {
		m.denies()
		if m.role == administrator || floor.Value.Stricter(choice) == choice {
			m.actionFloors[name] = Sourced[Choice]{choice, m.source}
		}
	} else if m.role == administrator {
		delete(m.actionFloors, name)
	}
}

func (m *merger) addBranches(branches []named[Choice]) {
	for _, branch := range branches {
		if branch.Value != Allow {
			m.denies()
		} else if m.role == restricting {
			m.ignore()
			continue
		}
		m.actions.Branches = append(m.actions.Branches, BranchRule{branch.name, branch.Value, m.holds(branch.Value), branch.Source})
	}
}

// keepLast drops each item that a later one of the same name replaces. An item with no name stays.
func keepLast[T any](items []T, name func(T) string) (kept []T) {
	last := make(map[string]int, len(items))
	for i, item := range items {
		last[name(item)] = i
	}
	for i, item := range items {
		if name(item) == "" || last[name(item)] == i {
			kept = append(kept, item)
		}
	}
	return kept
}

// noticeIgnored says in one line what a repository's file asked for in vain.
func (m *merger) noticeIgnored(repository *contributor) {
	ignored := repository.ignored
	if repository.strict == "" {
		ignored = slices.Concat(repository.granting, ignored)
	}
	var names []string
	for _, c := range ignored {
		names = append(names, fmt.Sprintf("%s (line %s)", c.key, c.source[strings.LastIndexByte(string(c.source), ':')+1:]))
	}
	if len(names) > 0 {
		m.noticef("%s can only tighten the settings, so what it grants in %s is ignored; if you trust it, set %s=1",
			m.Files.Repository, strings.Join(names, ", "), trustVariable)
	}
}
