package fileview

import (
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/toolsettings"
)

const toolSettingsRule = "your settings for a preset's tool"

// addToolSettings shows the user's settings for the presets' tools. A grant of the host's own file wins.
func (b *builder) addToolSettings() {
	brought := toolsettings.Bring(toolsettings.Host{
		Home: b.dirs.Home, Project: b.root, Environ: b.in.Environ, Settings: b.in.Settings, Refuse: b.refusePlanted,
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
}

func (b *builder) refusePlanted(path string) error {
	if link := b.trust.PlantedLink(b.files.Resolve(path)); link != "" {
		return fmt.Errorf("a sandbox could have made the link %s", link)
	}
	return nil
}

func (b *builder) addToolVariables(variables map[string]string) {
	for name, value := range b.toolVariables {
		if !slices.Contains(b.in.Settings.Environment.Pass, name) {
			variables[name] = value
		}
	}
}
