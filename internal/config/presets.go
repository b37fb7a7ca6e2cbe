package config

import (
	"bytes"
	"embed"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

//go:embed presets/*.json
var presetFiles embed.FS

var presetNames = append(packagetool.Presets(), agentNames...)

// PresetNames lists the presets, for help and completion.
func PresetNames() []string { return slices.Clone(presetNames) }

const presetSourcePrefix = "preset "

// A preset is one file of presets/. Its paths start with ~/ or are relative to the project.
type preset struct {
	Hosts []string `json:"hosts"`
	// HostsOfDefaultRegistry are where the tool's own default registry redirects downloads.
	HostsOfDefaultRegistry []string `json:"hostsOfDefaultRegistry"`
	Caches                 []string `json:"caches"`
	// CacheVariables move a tool's cache on the host. Each has the folder that it must name inside.
	CacheVariables map[string]string `json:"cacheVariables"`
	Pass           []string          `json:"pass"`
	Set            map[string]string `json:"set"`
	DenyWrite      []string          `json:"denyWrite"`
	// Tracked is as DenyWrite, with [Path.Tracked] set.
	Tracked []string `json:"tracked"`
	// Agent is nil for a package tool.
	Agent *agentPreset `json:"agent"`

	source            Source
	allowed, registry []policy.Rule
	notices           []string
	isEmpty           bool
	known             packagetool.Known
}

// A presetStore keeps the presets of one run, so that a reload asks no tool twice.
type presetStore struct {
	mutex  sync.Mutex
	loaded map[string]*preset
	// writable only grows: a running sandbox keeps a folder that an edit takes away.
	writable map[string]bool
	// asksNoTool is for checking settings, which should run nothing.
	asksNoTool bool
}

func (store *presetStore) noteWritable(paths []Path) {
	store.mutex.Lock()
	defer store.mutex.Unlock()
	if store.writable == nil {
		store.writable = map[string]bool{}
	}
	for _, path := range paths {
		store.writable[path.Path] = true
	}
}

func (store *presetStore) get(name string, request *Request) (*preset, error) {
	store.mutex.Lock()
	defer store.mutex.Unlock()
	if loaded, ok := store.loaded[name]; ok {
		return loaded, nil
	}
	p := &preset{source: Source(presetSourcePrefix + name), Set: map[string]string{}}
	content, err := presetFiles.ReadFile("presets/" + name + ".json")
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(p)
	}
	if err != nil {
		return nil, errorAt(p.source, "%v", err)
	}
	if p.Agent == nil {
		p.findRegistries(name, request, newToolHost(request, sortedKeys(store.writable)), store.asksNoTool)
	}
	p.allowed = append(p.rules(p.Hosts), p.registry...)
	if store.loaded == nil {
		store.loaded = map[string]*preset{}
	}
	store.loaded[name] = p
	return p, nil
}

func (p *preset) rules(hosts []string) (rules []policy.Rule) {
	for _, host := range hosts {
		rule, err := policy.ParseAllowRule(host)
		if err != nil {
			p.notices = append(p.notices, err.Error())
			continue
		}
		rule.Source = string(p.source)
		rules = append(rules, rule)
	}
	return rules
}

// expandPresets adds what the presets grant, and builds the files' strict allowlists, which count them in.
func (m *merger) expandPresets(files ...*contributor) error {
	store, request := m.inputs.presets, &m.inputs.request
	store.noteWritable(m.Filesystem.AllowWrite)
	for _, name := range m.Presets {
		p, err := store.get(name, request)
		if err != nil {
			return err
		}
		if m.grantPreset(p); p.isEmpty {
			m.EmptyPresets = append(m.EmptyPresets, name)
		}
	}
	for _, from := range files {
		if from.strict == "" {
			continue
		}
		ceiling := policy.Ceiling{Rules: from.allowed, Source: string(from.strict)}
		for _, name := range from.presets {
			p, err := store.get(name, request)
			if err != nil {
				return err
			}
			ceiling.Rules = append(ceiling.Rules, p.allowed...)
		}
		m.Network.Policy.Ceilings = append(m.Network.Policy.Ceilings, ceiling)
	}
	return nil
}

func (m *merger) grantPreset(p *preset) {
	for _, notice := range p.notices {
		m.noticef("%s: %s", p.source, notice)
	}
	m.Network.Policy.Allow = append(m.Network.Policy.Allow, p.allowed...)
	// A company's mirror is often on its private network.
	m.Network.Policy.Private = append(m.Network.Policy.Private, slices.DeleteFunc(slices.Clone(p.registry), func(rule policy.Rule) bool {
		return !partsOf(rule).isDomain()
	})...)
	m.Filesystem.Caches = append(m.Filesystem.Caches, m.presetPaths(p, p.Caches...)...)
	m.Filesystem.DenyWrite = append(m.Filesystem.DenyWrite, m.presetPaths(p, p.DenyWrite...)...)
	for _, path := range m.presetPaths(p, p.Tracked...) {
		path.Tracked = true
		m.Filesystem.DenyWrite = append(m.Filesystem.DenyWrite, path)
	}
	for _, name := range p.Pass {
		isBrokered := slices.ContainsFunc(m.Credentials, func(c Credential) bool { return c.Env == name || c.From.Env == name })
		if _, isSet := m.Environment.Set[name]; !isSet && !isBrokered {
			m.passVariables([]Sourced[string]{{name, p.source}})
		}
	}
	for name, value := range p.Set {
		m.setByPreset(p, name, value)
	}
	m.redirectCaches(p)
	m.keepPnpmStore(p)
	if p.Agent != nil {
		m.grantAgent(p)
	}
}

// redirectCaches leads a tool back to its persistent cache from a folder that would be read-only or thrown away.
func (m *merger) redirectCaches(p *preset) {
	if m.Isolation.Backend == sandbox.App {
		return // the host's folders are all there
	}
	request := &m.inputs.request
	for name, usual := range p.CacheVariables {
		moved := filepath.Clean(request.getenv(name))
		isGranted := slices.ContainsFunc(m.Filesystem.AllowWrite, func(granted Path) bool { return fsutil.Within(moved, granted.Path) })
		if filepath.IsAbs(moved) && !isGranted && !fsutil.Within(moved, request.Project) {
			m.setByPreset(p, name, filepath.Join(request.Dirs.Home, strings.TrimPrefix(usual, "~/")))
		}
	}
}

// setByPreset yields to what any layer says of the variable.
func (m *merger) setByPreset(p *preset, name, value string) {
	if _, isSet := m.Environment.Set[name]; !isSet && !slices.Contains(m.Environment.Pass, name) {
		m.setVariables([]named[string]{{name, Sourced[string]{value, p.source}}})
	}
}

func (m *merger) presetPaths(p *preset, texts ...string) (paths []Path) {
	request := &m.inputs.request
	for _, text := range texts {
		if path, _ := absolute(text, request.Dirs.Home, request.Project); path != "" {
			paths = append(paths, Path{Path: path, Optional: true, Source: p.source})
		}
	}
	return paths
}
