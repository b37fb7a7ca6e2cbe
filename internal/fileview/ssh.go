package fileview

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// maxSSHIncludes bounds the copies, each of which costs a mount.
const maxSSHIncludes = 64

// copySSHIncludes keeps ssh working. In a user namespace root's files belong to
// nobody, and ssh stops at an included file that is neither root's nor the user's.
func (b *builder) copySSHIncludes() {
	if runtime.GOOS != "linux" || os.Getuid() == 0 {
		return
	}
	copies := 0
	var follow func(settings []byte)
	follow = func(settings []byte) {
		for _, path := range b.sshIncludes(string(settings)) {
			p := b.files.Resolve(path)
			if _, done := b.made[p.Path]; done || copies == maxSSHIncludes || !b.isSystemFile(p) {
				continue
			}
			if content, err := os.ReadFile(p.Path); err == nil {
				b.made[p.Path] = content
				copies++
				follow(content)
			}
		}
	}
	if top := b.files.Resolve(b.etc("ssh/ssh_config")); b.isSystemFile(top) {
		settings, _ := os.ReadFile(top.Path) // then ssh cannot read it either
		follow(settings)
	}
}

// isSystemFile holds for what ssh accepts on the host, and the sandbox sees anyway.
func (b *builder) isSystemFile(p hosttrust.Resolved) bool {
	return p.IsFile() && fsutil.Owner(p.Info) == 0 && p.Info.Mode()&0o022 == 0 && b.visible(p.Path)
}

func (b *builder) sshIncludes(settings string) (paths []string) {
	for _, pattern := range includePatterns(settings, b.etc("ssh")) {
		matches, _ := filepath.Glob(pattern) // ssh reports a bad pattern
		paths = append(paths, matches...)
	}
	return paths
}

// includePatterns reads ssh's settings, in which a relative pattern starts at folder.
func includePatterns(settings, folder string) (patterns []string) {
	for line := range strings.Lines(settings) {
		words := strings.Fields(strings.Replace(line, "=", " ", 1))
		if len(words) == 0 || !strings.EqualFold(words[0], "Include") {
			continue
		}
		for _, pattern := range words[1:] {
			if pattern = strings.Trim(pattern, `"`); !filepath.IsAbs(pattern) {
				pattern = filepath.Join(folder, pattern)
			}
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}
