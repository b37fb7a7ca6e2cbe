package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// A limit is a rule with what the guard needs to know of it.
type limit struct {
	access.Rule
	// critical says that the run must stop if the limit stops holding.
	critical bool
	// links lead to the path, and lie where the sandbox can replace them.
	links  []hosttrust.Link
	absent bool
}

func (b *builder) addLimit(p hosttrust.Resolved, l limit) {
	l.Path, l.Effect, l.absent = p.Path, access.Limit, !p.Exists() && !p.Loops
	if p.Locked != "" && b.writable(p.Locked) {
		// An earlier run may have locked the folder, to unlock it in this one.
		l.Path, l.absent = p.Locked, false
		b.notice("%s cannot be searched, so %s %s (%s) covers all of it", p.Locked, l.Name, p.Path, l.Source)
	}
	if folder := b.unlistableAbove(l.Path); folder != "" && !l.absent && !p.Loops {
		// Such a folder can be neither watched nor copied for an overlay.
		l.Path = folder
		b.notice("%s cannot be listed, so %s %s (%s) covers all of it", folder, l.Name, p.Path, l.Source)
	}
	for _, onTheWay := range p.Links {
		if b.writable(onTheWay.Path) {
			l.links = append(l.links, onTheWay)
			// No mount can hold a link, and without it the next run would leave the target open.
			if !b.replaced && !slices.Contains(b.cleanup.Links, onTheWay) {
				b.cleanup.Links = append(b.cleanup.Links, onTheWay)
			}
		}
	}
	b.limits = append(b.limits, l)
	if !p.Loops {
		b.Rules.Add(l.Rule)
	}
}

// unlistableAbove returns the outermost such folder between the project's root and a path.
func (b *builder) unlistableAbove(path string) (outermost string) {
	if b.root == "" {
		return ""
	}
	for folder := filepath.Dir(path); folder != b.root && fsutil.Within(folder, b.root); folder = filepath.Dir(folder) {
		if info := b.files.Lstat(folder).Info; info == nil || !info.IsDir() || info.Mode()&0o444 == 0o444 {
			continue
		}
		if opened, err := os.OpenRoot(folder); err == nil {
			opened.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			outermost = folder
		}
	}
	return outermost
}

func (b *builder) protect(path, name string) {
	b.addLimit(b.files.Resolve(path), limit{Rule: access.Rule{Level: access.Read, Name: name, Source: builtIn}})
}

func (b *builder) addDenials() error {
	settings := b.in.Settings
	if b.root != "" {
		b.protect(filepath.Join(b.root, ".egressbox"), "protected")
		if file := b.files.Resolve(filepath.Join(b.root, ".egressbox", "sandbox.json")); b.writable(file.Path) && !file.Loops {
			b.addLimit(file, limit{Rule: access.Rule{Level: access.Read, Name: "protected", Source: builtIn}})
		}
	}
	lists := []struct {
		paths []config.Path
		limit limit
	}{
		{settings.Filesystem.DenyRead, limit{Rule: access.Rule{Level: access.None, Name: "denyRead"}, critical: true}},
		{settings.Filesystem.DenyWrite, limit{Rule: access.Rule{Level: access.Read, Name: "denyWrite"}, critical: true}},
		{settings.Isolation.Protected, limit{Rule: access.Rule{Level: access.Read, Name: "protected"}}},
	}
	var faults config.Faults
	// Globs go last, so that they need not enter what is denied anyway.
	for _, globs := range []bool{false, true} {
		for _, list := range lists {
			for _, path := range list.paths {
				l := list.limit
				l.Source = path.Source
				switch {
				case path.IsGlob != globs, path.Tracked && b.gitWritable:
				case !globs:
					b.addLimit(b.files.Resolve(path.Path), l)
				default:
					if err := b.addGlob(path.Path, l); err != nil {
						faults.Add(fmt.Errorf("%s %s (%s): %w", l.Name, path.Path, l.Source, err))
					}
				}
			}
		}
	}
	return faults.Err()
}

// addOwnFiles keeps egressbox's settings, state and secrets from the sandbox.
func (b *builder) addOwnFiles() error {
	hidden := limit{Rule: access.Rule{Level: access.None, Name: "egressbox's own files", Source: builtIn}, critical: true}
	hide := func(path string, create bool) error {
		p := b.files.Resolve(path)
		for _, l := range p.Links {
			if b.writable(l.Path) {
				return fmt.Errorf("the sandbox could replace the link %s, which leads to egressbox's own %s; grant less than %s", l.Path, path, b.Rules.At(l.Path).Rule)
			}
		}
		switch {
		case p.Exists() || p.Loops || p.Locked != "":
		case create && b.visible(p.Path) && !b.Rules.At(p.Path).Rule.Implicit:
			b.missing = append(b.missing, p.Path)
		case b.writable(p.Path):
			return fmt.Errorf("%s leads to %s, which does not exist and which the sandbox could create; create it, or remove the link", path, p.Path)
		}
		b.addLimit(p, hidden)
		return nil
	}
	for _, folder := range []string{b.dirs.Config, b.dirs.State, b.dirs.Cache} {
		if err := hide(folder, true); err != nil {
			return err
		}
	}
	// A run with other XDG variables goes by the usual folders.
	for _, usual := range []string{".config", ".local/state", ".cache"} {
		path := filepath.Join(b.dirs.Home, usual, "egressbox")
		if err := hide(path, b.writable(b.files.Resolve(path).Path)); err != nil {
			return err
		}
	}
	if err := hide(b.dirs.SettingsFile(), false); err != nil {
		return err
	}

	files := b.in.Settings.Files
	if folder := filepath.Dir(files.Admin); filepath.Base(folder) == "egressbox" {
		// The folder's mask outlasts an edit of the file.
		b.addFileLimit(folder, hidden)
	}
	b.addFileLimit(files.Admin, hidden)
	readOnly := limit{Rule: access.Rule{Level: access.Read, Name: "settings file", Source: builtIn}, critical: true}
	if upstream := b.in.Settings.Network.Upstream; upstream != nil && upstream.User != nil {
		b.addFileLimit(files.User, hidden) // it may hold that proxy's password
	} else {
		b.addFileLimit(files.User, readOnly)
	}
	hidden.Name = "secret file"
	for _, path := range secretFiles(b.in.Settings) {
		b.addFileLimit(path, hidden)
	}
	return nil
}

// addFileLimit is for a file that the settings name, if they do.
func (b *builder) addFileLimit(path string, l limit) {
	if path == "" {
		return
	}
	if !filepath.IsAbs(path) {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
	}
	// A pipe, as in --config <(...), is nothing that a sandbox could reach.
	if p := b.files.Resolve(path); !isKernelPath(p.Path) {
		b.addLimit(p, l)
	}
}

func secretFiles(settings *config.Settings) []string {
	files := []string{settings.Approvals.WebhookSecretFile}
	for _, credential := range settings.Credentials {
		files = append(files, credential.From.File)
		if app := credential.From.GitHubApp; app != nil {
			files = append(files, app.PrivateKeyFile)
		}
	}
	if settings.Authority != nil {
		files = append(files, settings.Authority.KeyFile)
	}
	for _, client := range settings.Clients {
		files = append(files, client.TokenFile)
	}
	return files
}
