package config

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Peer is another tool whose settings `config import` reads.
type Peer string

// The peers.
const (
	SRT         Peer = "srt"
	Fence       Peer = "fence"
	ClaudeCode  Peer = "Claude Code"
	Codex       Peer = "Codex"
	Smokescreen Peer = "Smokescreen"
)

// These keys give a peer away. None is one of ours.
const (
	fenceKeys = "extends command ssh devices macos forceNewSession network.allowLocalOutbound network.allowLocalOutboundPorts network.defaultAction " +
		"filesystem.defaultDenyRead filesystem.strictDenyRead filesystem.allowExecute filesystem.wslInterop"
	srtKeys = "ignoreViolations enableWeakerNestedSandbox enableWeakerNetworkIsolation allowAppleEvents allowPty ripgrep mandatoryDenySearchDepth seccomp " +
		"credentials.files credentials.envVars network.httpProxyPort network.socksProxyPort network.parentProxy network.mitmProxy network.tlsTerminate " +
		"network.allowMachLookup network.deniedResolvedAddresses network.deniedDomainReasons"
	claudeKeys = "permissions sandbox hooks env model statusLine enabledPlugins apiKeyHelper includeCoAuthoredBy cleanupPeriodDays enableAllProjectMcpServers"
	codexKeys  = "sandbox_mode sandbox_workspace_write approval_policy default_permissions permissions shell_environment_policy " +
		"model model_provider model_reasoning_effort profile profiles projects features mcp_servers allowed_sandbox_modes"
	smokescreenKeys = "services default global_allow_list global_deny_list acl_file deny_ranges allow_ranges deny_addresses allow_addresses allow_missing_role"
)

// RecognizePeer says whose settings a file holds, if its name or its keys show it.
// A file of srt's or fence's may have only keys that are ours too.
func RecognizePeer(path string, content []byte) Peer {
	doc, err := parseDocument(path, content, folders{})
	if err != nil {
		return recognizeByLines(content)
	}
	var names []string
	if doc.root != nil {
		names = keyNames(*doc.root, "")
	}
	has := func(keys string) bool {
		return slices.ContainsFunc(strings.Fields(keys), func(key string) bool { return slices.Contains(names, key) })
	}
	switch named := peerByName(path); {
	case has("permissions sandbox"):
		return ClaudeCode
	case named != "":
		return named
	case has(fenceKeys):
		return Fence
	case has(srtKeys):
		return SRT
	case has(claudeKeys):
		return ClaudeCode
	case has(smokescreenKeys):
		return Smokescreen
	}
	return ""
}

func peerByName(path string) Peer {
	switch strings.TrimPrefix(filepath.Base(path), ".") {
	case "srt-settings.json":
		return SRT
	case "fence.json", "fence.jsonc":
		return Fence
	}
	return ""
}

// keyNames returns the dotted names of the first two levels.
func keyNames(value hujson.Value, parent string) (names []string) {
	if object, ok := value.Value.(*hujson.Object); ok {
		for _, pair := range object.Members {
			name := unquote(pair.Name.Value.(hujson.Literal))
			if names = append(names, joinKey(parent, name)); parent == "" && name != "" {
				names = append(names, keyNames(pair.Value, name)...)
			}
		}
	}
	return names
}

// recognizeByLines spares a launch the parsers of TOML and YAML.
func recognizeByLines(content []byte) Peer {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // what cannot be decoded is nobody's
	toml, yaml := strings.Fields(codexKeys), strings.Fields(smokescreenKeys)
	for line := range bytes.FieldsFuncSeq(text, func(char rune) bool { return char == '\n' || char == '\r' }) {
		line = bytes.TrimLeft(line, " \t[")
		end := bytes.IndexAny(line, "=:.]")
		if end < 0 {
			continue
		}
		switch name := string(bytes.TrimSpace(line[:end])); {
		case line[end] != ':' && slices.Contains(toml, name):
			return Codex
		case line[end] == ':' && slices.Contains(yaml, name):
			return Smokescreen
		}
	}
	return ""
}

func importAdvice(peer Peer, path string) string {
	return "if these are " + string(peer) + "'s settings, convert them with: egressbox config import " + path
}

// ReadPeerJSON decodes a peer's file as encoding/json would, but takes what our own may hold, and words its faults alike.
func ReadPeerJSON(path string, content []byte) (any, error) {
	doc, err := parseDocument(path, content, folders{})
	if err != nil || doc.root == nil {
		return nil, err
	}
	return node{doc: doc, value: doc.root}.plain()
}

func (n node) plain() (_ any, err error) {
	switch value := n.value.Value.(type) {
	case *hujson.Object:
		members, err := n.members()
		object := make(map[string]any, len(members))
		for i := 0; i < len(members) && err == nil; i++ {
			object[members[i].name], err = members[i].plain()
		}
		return object, err
	case *hujson.Array:
		items := make([]any, len(value.Elements))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = node{doc: n.doc, value: &value.Elements[i]}.plain()
		}
		return items, err
	}
	switch literal := n.value.Value.(hujson.Literal); n.kind() {
	case '"':
		return n.text()
	case '0':
		return literal.Float(), nil
	case 'n':
		return nil, nil
	default:
		return literal.Bool(), nil
	}
}

// Validate returns the first fault that reading the text of a settings file would find.
func Validate(content []byte, home string) error {
	const name = "the new settings"
	doc, err := parseDocument(name, content, folders{home: home, project: home, own: home})
	if err == nil {
		_, err = readLayer(doc)
	}
	return err
}
