package fileview

import (
	"path"
	"slices"
	"strings"
)

// sharedHomeFolders have an entry for each of many programs.
var sharedHomeFolders = [...]string{".config", ".local", ".local/share", "Library", "Library/Application Support"}

// homeScratch are patterns for what programs write under home unasked, and make again when it is gone.
var homeScratch = [...]string{
	".cache", ".local/state", "Library/Caches", "Library/Logs",
	// Shells, editors and pagers
	".*history", ".*history-*.tmp", ".histfile", ".*_sessions", ".zcompdump*", ".local/share/fish", ".config/fish/fish_variables", ".config/fish/config.fish",
	".viminf*", ".vim/.netrwhist", ".emacs.d/auto-save-list", ".emacs.d/eln-cache", ".local/share/nano", ".lesshs*", ".local/share/lesshst",
	// Clients
	".wget-hsts", ".ssh/known_hosts*", ".pki", ".rnd", ".dbus", ".gnupg/pubring.kbx*", ".gnupg/trustdb.gpg", ".gnupg/random_seed", ".gnupg/.#lk*",
	".gnupg/public-keys.d/.#lk*", ".gnupg/public-keys.d/*.lock",
	// JavaScript
	".npm", ".node-gyp", ".config/configstore", ".config/*-nodejs", ".yarn/berry", ".pnpm-store", ".local/share/pnpm/store", "Library/pnpm/store", ".bun/install/cache",
	// Python and Ruby
	".local/share/virtualenv", ".ipython", ".matplotlib", ".conda/environments.txt", ".bundle/cache", ".gem/specs", ".local/share/gem/specs",
	// Go and Rust
	"go/pkg", ".config/go/telemetry", "Library/Application Support/go/telemetry",
	".cargo/registry", ".cargo/git", ".cargo/.*", ".rustup/tmp", ".rustup/downloads",
	// Java and .NET
	".java", ".oracle_jre_usage", ".m2/repository", ".m2/wrapper", ".gradle", ".ivy2/cache", ".kotlin", ".nuget", ".dotnet/*[sS]entinel", ".local/share/NuGet",
}

var runScratch = [...]string{"/run/lock", "/run/user", "/run/*.pid"}

func isToolScratch(file, home string) bool {
	patterns := runScratch[:]
	if name, inHome := strings.CutPrefix(file, home+"/"); inHome {
		file, patterns = name, homeScratch[:]
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, file)
		return matches
	})
}
