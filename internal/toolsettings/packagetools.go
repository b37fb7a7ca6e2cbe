package toolsettings

import (
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
	"github.com/egressbox/egressbox/policy"
)

func (b bringer) bringPackageTool() {
	contents := map[string][]byte{}
	found := packagetool.Read(b.preset, packagetool.Host{
		Home: b.Home, Project: b.Project, Environ: b.Environ, MacOS: runtime.GOOS == "darwin",
		Known: b.Settings.KnownOfTool(b.preset), Bundle: b.Bundle,
		Shows: b.Shows, CouldWrite: b.CouldWrite, Gives: b.gives, Withholds: b.withholds, Placeholder: b.placeholderFor,
		// A file that cannot be used gets one notice, however often it is asked for.
		Read: func(path string) ([]byte, bool) {
			if _, wasRead := contents[path]; !wasRead {
				contents[path], _ = b.read(path)
			}
			return contents[path], len(contents[path]) > 0
		},
	})
	maps.Copy(b.Files, found.Files)
	maps.Copy(b.Variables, found.Variables)
	if netrc := b.inHome(".netrc"); found.Netrc != "" {
		b.Files[netrc] = append(b.Files[netrc], found.Netrc...)
	}
	for _, notice := range slices.Compact(found.Notices) {
		b.notice("%s", notice)
	}
}

// bringMise also shows which projects' files the user trusts, since mise refuses the others.
func (b bringer) bringMise() {
	b.bringPackageTool()
	state := b.pathIn("MISE_STATE_DIR", filepath.Join(b.pathIn("XDG_STATE_HOME", b.inHome(".local/state")), "mise"))
	b.Shown = append(b.Shown, filepath.Join(state, "trusted-configs"), filepath.Join(state, "ignored-configs"))
	// The XDG variables that led to these may be unset inside.
	b.Variables["MISE_STATE_DIR"] = state
	b.Variables["MISE_DATA_DIR"] = b.pathIn("MISE_DATA_DIR", filepath.Join(b.pathIn("XDG_DATA_HOME", b.inHome(".local/share")), "mise"))
}

func (b bringer) gives(variable string) bool {
	if slices.ContainsFunc(b.Settings.Credentials, func(c config.Credential) bool { return c.Env == variable }) {
		return true
	}
	value, isSet := b.Settings.Environment.Set[variable]
	return isSet && !strings.Contains(value, sensitive.Redacted) || !b.withholds(variable) && slices.ContainsFunc(b.Settings.Environment.Pass, func(pattern string) bool {
		matches, _ := path.Match(pattern, variable)
		return matches
	})
}

func (b bringer) withholds(variable string) bool {
	return slices.ContainsFunc(b.Settings.Credentials, func(c config.Credential) bool { return c.Env == variable || c.From.Env == variable })
}

// placeholderFor takes the first credential for a host, as git does.
func (b bringer) placeholderFor(registry *url.URL) string {
	target, err := policy.ParseTarget(registry.Host, 443)
	if err != nil || registry.Scheme != "https" {
		return ""
	}
	for _, c := range b.Settings.Credentials {
		if slices.ContainsFunc(c.Hosts, func(rule policy.Rule) bool { return rule.Matches(target) }) {
			return b.Placeholders[c.Env]
		}
	}
	return ""
}
