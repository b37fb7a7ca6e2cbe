package fileview

import (
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/toolsettings"
)

const toolSettingsRule = "your settings for a preset's tool"

// Interception is what a tool needs to use the run's credentials.
type Interception = toolsettings.Interception

// addToolSettings shows the user's settings for the presets' tools. A grant of the host's own file wins.
func (b *builder) addToolSettings() {
	brought := toolsettings.Bring(toolsettings.Host{
		Home: b.dirs.Home, Project: b.root, Environ: b.in.Environ, Settings: b.in.Settings, Refuse: b.refuseToBring,
		Shows: b.shows, CouldWrite: b.trust.CouldWrite, Interception: b.in.Interception,
		UsesMise:  b.hasOnPath(b.toolHome(miseHome)),
		HasMounts: b.runDir == nil, RealPath: b.realPathInside,
	})
	b.Notices, b.toolVariables = append(b.Notices, brought.Notices...), brought.Variables
	for path, content := range brought.Files {
		if p := b.files.Resolve(path); !b.visible(p.Path) {
			b.keepLinks(p)
			b.made[p.Path] = content
		}
	}
	for _, path := range brought.Shown {
		if p := b.files.Resolve(path); p.Exists() && !b.grantImplicit(toolSettingsRule, p) {
			b.notice("%s is not shown, so your settings there do not apply inside; if you mean %s, grant it with --read", path, p.Path)
		}
	}
	b.addAgentFiles(brought)
}

func (b *builder) shows(path string) bool { return b.visible(b.files.Resolve(path).Path) }

// refuseToBring asks the settings for the denials, which are not among the rules yet.
func (b *builder) refuseToBring(path string) error {
	p := b.files.Resolve(path)
	if link := b.trust.PlantedLink(p); link != "" {
		return fmt.Errorf("a sandbox could have made the link %s", link)
	}
	for _, denied := range b.in.Settings.Filesystem.DenyRead {
		set := protect.New([]string{denied.Path}, nil)
		if denied.IsGlob {
			set = protect.New(nil, []string{denied.Path})
		}
		if slices.ContainsFunc([]string{path, p.Path}, func(name string) bool { return set.HasPath(name) || set.HasGlob(name) }) {
			return fmt.Errorf("denyRead %s (%s) covers it; without that, the sandbox gets a copy with no secrets", denied.Path, denied.Source)
		}
	}
	return nil
}

func (b *builder) addToolVariables(variables map[string]string) {
	for name, value := range b.toolVariables {
		if !matchesAny(b.in.Settings.Environment.Pass, name) {
			variables[name] = value
		}
	}
}
