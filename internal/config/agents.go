package config

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/policy"
)

// agentNames are those of the presets and of the programs alike.
var agentNames = []string{"claude", "codex", "gemini", "opencode", "copilot"}

// agentPackages are for npx and its kin.
var agentPackages = map[string]string{
	"@anthropic-ai/claude-code": "claude", "@openai/codex": "codex", "@google/gemini-cli": "gemini", "opencode-ai": "opencode", "@github/copilot": "copilot",
}

// AgentNames lists the presets that are for coding agents.
func AgentNames() []string { return slices.Clone(agentNames) }

// AgentOf returns the preset of the agent that a command starts, or "".
func AgentOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	program := filepath.Base(command[0])
	if slices.Contains(agentNames, program) {
		return program
	}
	if !slices.Contains([]string{"npx", "bunx", "pnpx"}, program) {
		return ""
	}
	for _, word := range command[1:] {
		if version := strings.LastIndexByte(word, '@'); version > 0 {
			word = word[:version]
		}
		if !strings.HasPrefix(word, "-") {
			return agentPackages[word]
		}
	}
	return ""
}

type agentPreset struct {
	// Folders hold the agent's sign-in, history and settings. Variable, if any, names the first.
	Folders  []string `json:"folders"`
	Variable string   `json:"variable"`
	// RunsOnHost is what the agent would later run or obey outside the sandbox.
	RunsOnHost []string `json:"runsOnHost"`
	// HostsByKey has a model provider's host for each variable that holds a key for it.
	HostsByKey  map[string]string `json:"hostsByKey"`
	StartUpHost string            `json:"startUpHost"`
	// Narrowed are hosts that lead to a forge, each with the paths that the agent needs there. Any other asks.
	Narrowed []narrowedHost `json:"narrowed"`
	SignIn   SignIn         `json:"signIn"`
}

type narrowedHost struct {
	Host string `json:"host"`
	// Asked is all of the host by default.
	Asked []string `json:"asked"`
	Free  []string `json:"free"`
	// Methods hold for Free.
	Methods []string `json:"methods"`
}

// SignIn is how an agent signs in.
type SignIn struct {
	Command []string `json:"command"`
	// Hosts are needed for that alone.
	Hosts []string `json:"hosts"`
	// Ports are those to which the browser comes back.
	Ports []uint16 `json:"ports"`
	// Files are JSON objects under "~/", each with the members that make up the login. None means all.
	Files map[string][]string `json:"files"`
	// AddsUp says that a sign-in leaves those to other providers in the files.
	AddsUp bool `json:"addsUp"`
	// Implies has the settings with which the agent uses that login, by file.
	Implies map[string]json.RawMessage `json:"implies"`
	Issuers []Issuer                   `json:"issuers"`
}

// An Issuer is an OAuth server.
type Issuer struct {
	// Endpoint is the token endpoint, as HOST/PATH.
	Endpoint string `json:"endpoint"`
	// For says where its tokens may go, each as HOST/PATH. That covers all below the path too, unless it ends in $.
	For []string `json:"for"`
	// Never are the exceptions to For.
	Never []string `json:"never"`
}

// An Agent is a coding agent whose preset is in force.
type Agent struct {
	Name string
	// IsPrivate says that it works in folders of the project's own, and not in the host's.
	IsPrivate bool
	Folders   []string
	// StartUpHost is one that its full screen calls once as it starts, whatever its settings say, and does not need.
	StartUpHost string
	// Keys are the variables that may stand in for a login.
	Keys   []string
	SignIn SignIn
}

// IsPreset reports whether a setting comes from a preset.
func (s Source) IsPreset() bool { return strings.HasPrefix(string(s), presetSourcePrefix) }

// Agents returns those whose presets are in force.
func (s *Settings) Agents() []Agent { return s.agents }

// SignInOf returns how the agent with that preset signs in.
func SignInOf(name string) (SignIn, error) {
	p, err := (&presetStore{}).get(name, &Request{})
	if err != nil {
		return SignIn{}, err
	}
	return p.Agent.SignIn, nil
}

// grantAgent gives the agent folders of its own for each project, unless the
// user grants the real ones. A list of dangerous files cannot make those
// safe: on Linux, one that is absent at launch can be created.
func (m *merger) grantAgent(p *preset) {
	agent := Agent{Name: strings.TrimPrefix(string(p.source), presetSourcePrefix), IsPrivate: true, Keys: p.Pass, StartUpHost: p.Agent.StartUpHost, SignIn: p.Agent.SignIn}
	for i, folder := range m.presetPaths(p, p.Agent.Folders...) {
		if agent.Folders = append(agent.Folders, folder.Path); i == 0 && p.Agent.Variable != "" {
			m.setByPreset(p, p.Agent.Variable, folder.Path)
		}
		if slices.ContainsFunc(m.Filesystem.AllowWrite, func(granted Path) bool { return fsutil.Within(folder.Path, granted.Path) }) {
			agent.IsPrivate = false
		} else {
			m.Filesystem.Caches = append(m.Filesystem.Caches, folder)
		}
	}
	if !agent.IsPrivate {
		m.Filesystem.DenyWrite = append(m.Filesystem.DenyWrite, m.presetPaths(p, p.Agent.RunsOnHost...)...)
	}
	m.agents = append(m.agents, agent)
	for _, key := range sortedKeys(p.Agent.HostsByKey) {
		if m.inputs.request.getenv(key) != "" {
			m.Network.Policy.Allow = append(m.Network.Policy.Allow, p.rules([]string{p.Agent.HostsByKey[key]})...)
		}
	}
	for _, narrowed := range p.Agent.Narrowed {
		m.narrow(p, narrowed)
	}
}

// narrow leaves alone a host that the user has opened by a rule of their own, or by the github preset.
func (m *merger) narrow(p *preset, narrowed narrowedHost) {
	for _, host := range p.rules([]string{narrowed.Host}) {
		opens := func(rule policy.Rule) bool { return rule.Source != host.Source && rule.Covers(host) }
		if narrowed.Asked == nil && (m.Network.Policy.Mode == policy.Open || slices.Contains(m.Presets, "github") || slices.ContainsFunc(m.Network.Policy.Allow, opens)) {
			continue
		}
		if narrowed.Asked == nil {
			narrowed.Asked = []string{""}
		}
		for _, path := range narrowed.Asked {
			m.Network.Requests = append(m.Network.Requests, RequestRule{Host: host, Path: path, Decision: Ask, Source: p.source})
		}
		for _, path := range narrowed.Free {
			m.Network.Requests = append(m.Network.Requests, RequestRule{Host: host, Methods: narrowed.Methods, Path: path, Decision: Allow, Source: p.source})
		}
	}
}
