package fileview

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// macRootBundles start with Homebrew's, which also holds the Keychain's roots, and which its OpenSSL would use.
var macRootBundles = [...]string{"/opt/homebrew/etc/ca-certificates/cert.pem", "/usr/local/etc/ca-certificates/cert.pem", "/etc/ssl/cert.pem"}

// macEnvironment leads programs away from what Seatbelt denies and cannot replace.
func (b *builder) macEnvironment(variables map[string]string) []string {
	settings := b.in.Settings
	b.pointAtRunDir(variables)
	b.dropClosedFromPath(variables)
	b.addInstallVariables(variables)
	maps.Copy(variables, settings.Environment.Set)
	b.pointAtKeptFolders(variables)
	b.addJavaOptions(variables)
	if !settings.Isolation.AllowTrustService {
		b.verifyWithoutTrustService(variables)
	}
	if !settings.Isolation.AllowFileEvents {
		for _, name := range []string{"CHOKIDAR_USEPOLLING", "WATCHPACK_POLLING", "WATCHFILES_FORCE_POLLING"} {
			setIfAbsent(variables, name, "true")
		}
	}
	return envlist.FromMap(variables)
}

func setIfAbsent(variables map[string]string, name, value string) {
	if _, isSet := variables[name]; !isSet {
		variables[name] = value
	}
}

// pathInHome returns the path below the real home that a variable names, or "".
func (b *builder) pathInHome(name, value string) string {
	if !filepath.IsAbs(value) || strings.Contains(value, ":") || name == "PATH" || name == "PWD" || name == "HOME" {
		return ""
	}
	if path := b.files.Resolve(value).Path; fsutil.Within(path, b.home) {
		return path
	}
	return ""
}

func (b *builder) pointAtRunDir(variables map[string]string) {
	if !b.writable(b.home) {
		for name, value := range variables {
			path := b.pathInHome(name, value)
			if path != "" && !b.visible(path) && b.inStore(path) == "" && !slices.Contains(b.in.Settings.Environment.Pass, name) {
				variables[name] = b.inEmptyHome(path)
			}
		}
		variables["HOME"] = b.runDir.home()
	}
	temp := b.runDir.temp()
	variables["TMPDIR"] = temp
	// These programs would go to the user's shared folders, whatever TMPDIR says. The system's bash has no such
	// variable for here-documents, and /var/tmp stays closed: there a command could rewrite those of the host's scripts.
	variables["TMPPREFIX"] = filepath.Join(temp, "zsh")
	variables["xcrun_db"] = filepath.Join(temp, "xcrun_db")
	variables["CLANG_MODULE_CACHE_PATH"] = filepath.Join(temp, "clang")
	variables["CLAUDE_CODE_TMPDIR"] = temp
}

// pointAtKeptFolders holds for a variable from any source, since a kept folder is closed at its usual path.
func (b *builder) pointAtKeptFolders(variables map[string]string) {
	caches := slices.Collect(maps.Keys(b.caches))
	for name, value := range variables {
		switch path := b.pathInHome(name, value); {
		case path == "" || path == b.home:
		case b.inStore(path) != "" && !b.visible(path):
			variables[name] = b.inStore(path)
		case !b.writable(b.home) && slices.ContainsFunc(caches, func(cache string) bool { return fsutil.Within(cache, path) }):
			// As with GOPATH, only the sandbox's home has both this folder and the kept one in it.
			variables[name] = b.inEmptyHome(path)
		}
	}
}

// dropClosedFromPath is for Node, which gives up its search for a program at "Operation not permitted".
func (b *builder) dropClosedFromPath(variables map[string]string) {
	search := slices.DeleteFunc(filepath.SplitList(variables["PATH"]), func(folder string) bool {
		return filepath.IsAbs(folder) && !b.reachable(folder, access.Read)
	})
	if len(search) > 0 {
		variables["PATH"] = strings.Join(search, string(filepath.ListSeparator))
	}
}

// addJavaOptions puts the user's own last, where they win.
func (b *builder) addJavaOptions(variables map[string]string) {
	// Seatbelt's localhost does not match ::ffff:127.0.0.1, and Java reads neither TMPDIR nor HOME.
	options := []string{"-Djava.net.preferIPv4Stack=true", `"-Djava.io.tmpdir=` + b.runDir.temp() + `"`}
	if !b.writable(b.home) {
		options = append(options, `"-Duser.home=`+b.runDir.home()+`"`)
	}
	variables["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(strings.Join(append(options, variables["JAVA_TOOL_OPTIONS"]), " "))
}

func (b *builder) verifyWithoutTrustService(variables map[string]string) {
	for _, bundle := range macRootBundles {
		if path := b.in.systemRoot + bundle; b.files.Resolve(path).IsFile() && b.reachable(path, access.Read) {
			setIfAbsent(variables, "SSL_CERT_FILE", path)
			break
		}
	}
	// Go 1.27 reads that file, but without this only in a program whose go.mod names that release.
	variables["GODEBUG"] = strings.TrimSuffix("x509sslcertoverrideplatform=1,"+variables["GODEBUG"], ",")
	if b.hasPreset("pypi") && !b.hasOldPip(variables["PATH"]) {
		setIfAbsent(variables, "PIP_USE_DEPRECATED", "legacy-certs")
	}
}

// hasOldPip reports whether the pip that the command is likely to run is older
// than 24.2. Such a one needs no trustd, and stops at the option that avoids it.
func (b *builder) hasOldPip(search string) bool {
	folders := filepath.SplitList(search)
	if b.root != "" {
		folders = append([]string{filepath.Join(b.root, ".venv", "bin"), filepath.Join(b.root, "venv", "bin")}, folders...)
	}
	i := slices.IndexFunc(folders, func(folder string) bool {
		return filepath.IsAbs(folder) && b.files.Resolve(filepath.Join(folder, "pip3")).IsFile()
	})
	if i < 0 {
		return false
	} else if folders[i] == b.in.systemRoot+"/usr/bin" {
		return true // Apple's, which lies in the developer tools
	}
	installed, _ := filepath.Glob(fsutil.EscapeGlob(filepath.Dir(folders[i])) + "/lib/python3*/site-packages/pip-*.dist-info")
	return len(installed) > 0 && !slices.ContainsFunc(installed, func(record string) bool {
		var year, release int
		_, err := fmt.Sscanf(filepath.Base(record), "pip-%d.%d", &year, &release)
		return err != nil || year > 24 || year == 24 && release >= 2
	})
}
