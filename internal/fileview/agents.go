package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/toolsettings"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
	"github.com/egressbox/egressbox/sandbox"
)

// agentFiles is what Prepare puts in the project's private folders.
type agentFiles struct {
	// seeds are by the folder on the host, and then by the path in it.
	seeds map[string]map[string]seed.Seed
	// copies stand in for files of the project, by their paths.
	copies map[string]seed.Seed
	// logins are the files that may hold one, by their paths under "~/".
	logins map[string]keptFile
}

type keptFile struct{ store, name string }

// linuxGateFolder is a folder of the sandbox's own, so a killed run leaves no socket behind.
const linuxGateFolder = "/run/egressbox/gate"

// addAgentFiles finds the seeds their places, and opens the way from the agents' hooks to the gate.
func (b *builder) addAgentFiles(brought *toolsettings.Brought) {
	b.agents = agentFiles{seeds: map[string]map[string]seed.Seed{}, copies: brought.Copies, logins: map[string]keptFile{}}
	for _, agent := range b.in.Settings.Agents() {
		for _, folder := range agent.Folders {
			if kept, ok := b.keptPlace(folder); ok {
				b.agents.seeds[kept.store] = map[string]seed.Seed{}
			}
		}
		for _, path := range slices.AppendSeq(slices.Collect(maps.Keys(agent.SignIn.Files)), maps.Keys(agent.SignIn.Implies)) {
			if kept, ok := b.keptPlace(filepath.Join(b.dirs.Home, path[len("~/"):])); ok && agent.IsPrivate {
				b.agents.logins[path] = kept
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(brought.Seeds)) {
		kept, _ := b.keptPlace(path)
		switch rule := b.Rules.At(b.files.Resolve(path).Path).Rule; {
		case brought.Seeds[path].Link == "" && rule.Effect == access.Grant && !rule.Implicit:
			b.notice("%s is your own, by %s, so the command gate and what else egressbox would set there are missing", path, rule)
		case b.agents.seeds[kept.store] != nil:
			b.agents.seeds[kept.store][kept.name] = brought.Seeds[path]
		default:
			b.notice("your settings do not reach %s, since its folder is not one of the project's own", path)
		}
	}
	if len(b.agents.seeds) > 0 {
		b.addGate()
	}
}

// keptPlace returns where on the host a path in a kept folder lies. The host's links below that folder do not count.
func (b *builder) keptPlace(path string) (keptFile, bool) {
	for folder := path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if store := b.caches[b.files.Resolve(folder).Path]; store != "" {
			name, err := filepath.Rel(folder, path)
			return keptFile{store, name}, err == nil
		}
	}
	return keptFile{}, false
}

// realPathInside returns what a kept folder's path comes to in the sandbox, with no link in it.
func (b *builder) realPathInside(folder string) string {
	if kept, ok := b.keptPlace(folder); ok && b.runDir != nil {
		return filepath.Join(kept.store, kept.name)
	}
	return b.files.Resolve(folder).Path
}

func (b *builder) addGate() {
	if b.GateFolder = linuxGateFolder; b.runDir != nil {
		b.GateFolder = b.runDir.temp()
	} else {
		b.temporary = append(b.temporary, b.addPrivate(linuxGateFolder, "command gate", false))
	}
	self, err := os.Executable()
	if p := b.files.Resolve(self); err != nil || !b.grantImplicit("command gate", p) {
		b.notice("an agent's shell commands will be refused, since its hook cannot run %s; grant that with --read", self)
	}
	b.toolVariables[gatehook.ProgramVariable], b.toolVariables[gatehook.SocketVariable] = self, filepath.Join(b.GateFolder, gatehook.SocketName)
}

// finishAgentPlan opens the gate's socket, and lets an agent write a copy of a file that its preset alone protects.
func (b *builder) finishAgentPlan() {
	if b.GateFolder != "" {
		b.Plan.Sockets = append(b.Plan.Sockets, b.GateFolder)
	}
	copies := b.agents.copies
	b.agents.copies = map[string]seed.Seed{}
	for i, mount := range b.Plan.Mounts {
		copied, isCopied := copies[mount.Path]
		isUsersLimit := func(l limit) bool { return fsutil.Within(mount.Path, l.Path) && !l.Source.IsPreset() }
		if !isCopied || mount.Kind != sandbox.ReadOnly || slices.ContainsFunc(b.limits, isUsersLimit) {
			continue
		}
		b.Plan.Mounts[i] = sandbox.Mount{Kind: sandbox.Writable, Path: mount.Path, Source: filepath.Join(b.store, "project-files", filepath.Base(mount.Path))}
		b.noteKept(b.root, config.Path{Path: mount.Path}, filepath.Dir(b.Plan.Mounts[i].Source))
		b.agents.copies[b.Plan.Mounts[i].Source] = copied
		// The host's agent replaces that file as part of its work. A later change to it is named.
		for j, watch := range b.Plan.Watched {
			b.Plan.Watched[j].Essential = watch.Essential && watch.Path != mount.Path
		}
	}
}

// AddLogin has [View.Prepare] put a login in the agent's files, each under "~/".
func (v *View) AddLogin(files map[string]seed.Seed) {
	for path, login := range files {
		if kept, ok := v.agents.logins[path]; ok {
			planted := v.agents.seeds[kept.store][kept.name]
			planted.Settings, planted.Whole = seed.Merge(planted.Settings, nil, login.Settings), login.Whole
			v.agents.seeds[kept.store][kept.name] = planted
		}
	}
}

// ReadKept returns the settings in a file of an agent's private folder, by its path under "~/".
func (v *View) ReadKept(path string) (seed.Object, error) {
	if kept, ok := v.agents.logins[path]; ok {
		return seed.Read(kept.store, kept.name)
	}
	return nil, fs.ErrNotExist
}

// plantSeeds fails the launch rather than start an agent without the user's rules.
func (v *View) plantSeeds() error {
	plant := func(folder string, seeds map[string]seed.Seed) error {
		notices, err := seed.Plant(folder, seeds)
		v.Notices = append(v.Notices, notices...)
		return err
	}
	for _, store := range slices.Sorted(maps.Keys(v.agents.seeds)) {
		if v.runDir == nil && !slices.ContainsFunc(v.Plan.Mounts, func(mount sandbox.Mount) bool { return mount.Source == store }) {
			v.Notices = append(v.Notices, fmt.Sprintf("the agent starts without your settings and the command gate, since %s is hidden or cannot be stored", filepath.Base(store)))
		} else if err := plant(store, v.agents.seeds[store]); err != nil {
			return fmt.Errorf("your settings cannot be brought to the agent: %w", err)
		}
	}
	for file, copied := range v.agents.copies {
		// Settings with no member leave no file.
		folder := filepath.Dir(file)
		err := errors.Join(os.MkdirAll(folder, 0o700), plant(folder, map[string]seed.Seed{filepath.Base(file): copied}))
		if _, absent := os.Lstat(file); err == nil && absent != nil {
			err = os.WriteFile(file, []byte("{}\n"), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RemoveKept deletes the kept folders of a project that was made for one run.
func (v *View) RemoveKept() error {
	own, err := filepath.Glob(fsutil.EscapeGlob(v.cacheStore) + "*")
	for _, path := range own {
		if os.Remove(path) != nil { // a record goes at once, and a store may hold read-only folders
			err = errors.Join(err, fsutil.RemoveTree(path))
		}
	}
	return err
}
