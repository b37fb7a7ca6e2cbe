package config

import (
	"strings"

	"github.com/tailscale/hujson"
)

// Flags are the flags of `run` that are settings, as typed. An empty string means not given.
type Flags struct {
	Allow, Deny, Preset, Read, Write, Env, Publish, Device   []string
	Profile, Config, Sandbox, Network, Ask, Webhook, Backend string
	GitWrite                                                 bool
	// OtherConfining names any other flag that was given and needs a sandbox,
	// such as "--overlay". full-access is refused beside it.
	OtherConfining []string
	// Outputs are the absolute paths of egressbox's own reports, which the command may neither read nor write.
	Outputs []string
	// Settings is a Go program's own sandbox.json, which ranks just below the variables.
	Settings []byte
	// SkipUser leaves out the user's file and the EGRESSBOX_* variables.
	SkipUser bool
}

// firstConfining names a flag that suggests a limit which full-access would not keep.
func (f Flags) firstConfining() Source {
	switch {
	case len(f.Allow) > 0:
		return "--allow"
	case len(f.Preset) > 0:
		return "--preset"
	case len(f.Read) > 0:
		return "--read"
	case len(f.Write) > 0:
		return "--write"
	case len(f.Device) > 0:
		return "--device"
	case len(f.OtherConfining) > 0:
		return Source(f.OtherConfining[0])
	}
	return ""
}

// A typedValue is the text that a flag or a variable gives for a key.
type typedValue struct {
	origin, key string
	text        string
	list        []string
}

// typedLayer reads the values as if a file held them, so that both are checked alike.
func typedLayer(values ...typedValue) (*layer, error) {
	l := &layer{}
	for _, typed := range values {
		var value hujson.ValueTrimmed
		switch {
		case typed.text != "":
			value = hujson.String(typed.text)
		case len(typed.list) > 0:
			array := &hujson.Array{}
			for _, text := range typed.list {
				array.Elements = append(array.Elements, hujson.Value{Value: hujson.String(text)})
			}
			value = array
		default:
			continue
		}
		if err := l.add(findKey(typed.key), node{doc: &document{name: typed.origin}, value: &hujson.Value{Value: value}}); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (r *Request) variableLayer() (*layer, error) {
	variable := func(name, key string) typedValue { return typedValue{origin: name, key: key, text: r.setting(name)} }
	return typedLayer(
		variable("EGRESSBOX_SANDBOX", "isolation.mode"),
		variable("EGRESSBOX_NETWORK", "isolation.network"),
		variable("EGRESSBOX_BACKEND", "isolation.backend"),
		variable("EGRESSBOX_ASK", "approvals.policy"),
	)
}

func (r *Request) inlineLayer() (*layer, error) {
	const name = "Config.Settings"
	if len(r.Flags.Settings) > maxFileSize {
		return nil, tooLarge(name, maxFileSize)
	}
	doc, err := parseDocument(name, r.Flags.Settings, r.foldersOf(r.Dirs.SettingsFile()))
	if err != nil {
		return nil, err
	}
	return readLayer(doc)
}

func (r *Request) flagLayer() (*layer, error) {
	f := r.Flags
	l, err := typedLayer(
		typedValue{origin: "--sandbox", key: "isolation.mode", text: f.Sandbox},
		typedValue{origin: "--network", key: "isolation.network", text: f.Network},
		typedValue{origin: "--backend", key: "isolation.backend", text: f.Backend},
		typedValue{origin: "--ask", key: "approvals.policy", text: f.Ask},
		typedValue{origin: "--webhook", key: "approvals.webhook.url", text: f.Webhook},
		typedValue{origin: "--allow", key: "network.allowedDomains", list: f.Allow},
		typedValue{origin: "--deny", key: "network.deniedDomains", list: f.Deny},
		typedValue{origin: "--publish", key: "network.publish", list: f.Publish},
		typedValue{origin: "--device", key: "filesystem.allowDevices", list: f.Device},
		typedValue{origin: "--preset", key: "presets", list: f.Preset},
	)
	if err != nil {
		return nil, err
	}
	if f.GitWrite {
		yes := node{doc: &document{name: "--git-write"}, value: &hujson.Value{Value: hujson.Bool(true)}}
		if err := l.add(findKey("filesystem.allowGitWrite"), yes); err != nil {
			return nil, err
		}
	}
	// Paths and variables may hold any bytes, so they do not go through JSON.
	read, err := r.flagPaths("--read", f.Read)
	if err != nil {
		return nil, err
	}
	write, err := r.flagPaths("--write", f.Write)
	if err != nil {
		return nil, err
	}
	l.changes = append(l.changes, change{apply: func(m *merger) {
		m.Filesystem.AllowRead = append(m.Filesystem.AllowRead, read...)
		m.Filesystem.AllowWrite = append(m.Filesystem.AllowWrite, write...)
		for _, path := range f.Outputs {
			m.Filesystem.DenyRead = append(m.Filesystem.DenyRead, Path{Path: path, Optional: true, Source: "--report, --events or --answers"})
		}
	}})
	for _, text := range f.Env {
		name, value, hasValue := strings.Cut(text, "=")
		check := checkVariablePattern
		if hasValue {
			check = checkVariableName
		}
		if err := check(name); err != nil {
			return nil, errorAt("--env", "%v", err)
		}
		l.changes = append(l.changes, change{apply: func(m *merger) {
			if hasValue {
				m.setVariables([]named[string]{{name, Sourced[string]{value, "--env"}}})
			} else {
				m.passVariables([]Sourced[string]{{name, "--env"}})
			}
		}})
	}
	return l, nil
}

func (r *Request) flagPaths(flag Source, texts []string) (paths []Path, _ error) {
	for _, text := range texts {
		path, err := r.flagPath(flag, grantedFolder(text))
		if err != nil {
			return nil, err
		}
		paths = append(paths, Path{Path: path, Source: flag})
	}
	return paths, nil
}
