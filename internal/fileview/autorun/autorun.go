// Package autorun notices changes to the files of a project that the host's tools
// run or obey without being asked to. It looks only at those, and never walks the project.
package autorun

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// table lists those files and folders by tool. What one runs on purpose, such as a Makefile, is not here.
var table = map[string]string{
	"VS Code, Cursor": ".vscode .devcontainer .devcontainer.json .cursor",
	"JetBrains":       ".idea .run",
	"Zed, Helix":      ".zed .helix",
	"Vim, Neovim":     ".exrc .vimrc .lvimrc .nvimrc .nvim.lua .lazy.lua",
	"Emacs":           ".dir-locals.el .dir-locals-2.el",
	"Claude Code":     ".mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks .claude/commands .claude/agents .claude/skills",
	"other agents":    ".codex .agents .gemini opencode.json opencode.jsonc .opencode .aider.conf.yml .github/hooks",
	"shells":          ".envrc .mise.toml mise.toml .mise.local.toml mise.local.toml .config/mise.toml .config/mise .rvmrc",
	"git":             ".gitmodules .lfsconfig .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml",
	"package tools":   ".npmrc .pnpmfile.cjs .yarnrc .yarnrc.yml .yarn/plugins .yarn/releases bunfig.toml .cargo/config .cargo/config.toml rust-toolchain rust-toolchain.toml .mvn/extensions.xml .mvn/jvm.config",
	"debuggers":       ".gdbinit .lldbinit .Rprofile",
}

const (
	// MaxFiles bounds what is looked at below one entry of the table.
	MaxFiles = 2000
	// maxHashedSize bounds the files that are compared by content, so that one which is put back is no change.
	maxHashedSize = 64 << 10
)

var listed = sync.OnceValue(func() map[string]bool {
	all := map[string]bool{}
	for names := range maps.Values(table) {
		for name := range strings.FieldsSeq(strings.ToLower(names)) {
			all[name] = true
		}
	}
	return all
})

// Includes reports whether a path is one of those files, or lies in one of those folders, for a tool
// that is started in folder or above it. Both are relative to the project, with slashes.
func Includes(name, folder string) bool {
	parts, depth := strings.Split(strings.ToLower(name), "/"), 0
	if folder != "." {
		depth = strings.Count(folder, "/") + 1
	}
	for i := range min(depth+1, len(parts)) {
		if listed()[parts[i]] || i+1 < len(parts) && listed()[parts[i]+"/"+parts[i+1]] {
			return true
		}
	}
	return false
}

// A Snapshot is those files at one time. It is stored, so that a later run can finish for one that was killed.
type Snapshot struct {
	Root string `json:"root"`
	// Folders are those in which the table counts, and Extra are further paths.
	Folders []string        `json:"folders"`
	Extra   []string        `json:"extra,omitempty"`
	Files   map[string]file `json:"files,omitempty"`
}

type file struct {
	Stamp   string `json:"stamp"`
	Content string `json:"content,omitempty"`
}

// Take looks at extra paths, and in each folder from the working one up to the project's root, as many tools do.
func Take(root, dir string, extra []string) *Snapshot {
	s := &Snapshot{Root: root, Folders: []string{root}, Extra: extra}
	for ; dir != root && fsutil.Within(dir, root); dir = filepath.Dir(dir) {
		s.Folders = append(s.Folders, dir)
	}
	s.Files = s.look()
	return s
}

// Changed returns the paths that were made or changed since, in order. One with
// too many files below it to tell ends in a separator.
func (s *Snapshot) Changed() (paths []string) {
	for path, now := range s.look() {
		if before, existed := s.Files[path]; !existed || now == (file{}) || now.Stamp != before.Stamp && (now.Content == "" || now.Content != before.Content) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

func (s *Snapshot) look() map[string]file {
	files := map[string]file{}
	paths := slices.Clone(s.Extra)
	for _, folder := range s.Folders {
		for names := range maps.Values(table) {
			for name := range strings.FieldsSeq(names) {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	for _, path := range paths {
		room := MaxFiles
		if s.visit(path, files, &room); room < 0 {
			files[path+string(filepath.Separator)] = file{}
		}
	}
	return files
}

// visit follows links, as the tools do, but lists no folder outside the project.
func (s *Snapshot) visit(path string, files map[string]file, room *int) {
	info, err := os.Lstat(path)
	if *room--; fsutil.IsAbsent(err) || *room < 0 {
		return
	}
	var target string
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		target, _ = os.Readlink(path) // then neither can the tools
		info, err = os.Stat(path)
	}
	if err != nil {
		files[path] = file{Stamp: target + " " + err.Error()}
		return
	}
	now := file{Stamp: target + " " + fsutil.Stamp(info)}
	switch before := s.Files[path]; {
	case info.IsDir():
		entries, err := os.ReadDir(path)
		if err != nil || !fsutil.Within(hosttrust.Resolve(path).Path, s.Root) {
			files[path] = file{Stamp: target + " " + info.Mode().String()}
			return
		}
		for _, entry := range entries {
			s.visit(filepath.Join(path, entry.Name()), files, room)
		}
		return
	case now.Stamp == before.Stamp:
		now = before
	default:
		if content, err := fsutil.ReadSmall(path, maxHashedSize); err == nil {
			now.Content = hosttrust.Digest(target + " " + info.Mode().String() + string(content))
		}
	}
	files[path] = now
}
