package hosttrust

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
)

// WebhookSecretVariable holds the webhook's secret. No program inherits it.
const WebhookSecretVariable = "EGRESSBOX_WEBHOOK_SECRET"

const (
	// wordBreaks may stand next to a path in a value, as in "-javaagent:/a.jar=x" or "--require '/a.js'".
	wordBreaks = " \t\r\n:;,=@\"'`()[]{}<>|&"
	maxName    = 255
)

// searchVariables name where interpreters and loaders look for code. A relative entry counts though
// nothing is there yet, and so does a folder that has a writable one among its modules.
var searchVariables = []string{
	"PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "NODE_PATH", "PERL5LIB", "RUBYLIB", "GEM_PATH", "CLASSPATH",
	"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "BASH_ENV", "ZDOTDIR",
}

// Variables returns the environment of a program that starts in dir, and the names
// of the variables that lost all or part of their value for leading where a sandbox
// can write. PATH also loses each folder in which one of tools leads there.
func (h Host) Variables(dir string, tools ...string) (env, leftOut []string) {
	h.Environ = envlist.With(slices.Clone(h.Environ), "PWD", dir)
	tools = h.withInterpreters(tools)
	values := map[string]string{}
	for _, pair := range h.Environ {
		if name, value, ok := strings.Cut(pair, "="); ok && !slices.Contains([]string{"", "_", "OLDPWD", WebhookSecretVariable}, name) {
			values[name] = value
		}
	}
	for name, value := range values {
		kept := h.trustedPart(strings.ToUpper(name), value, dir, tools)
		if kept == value {
			continue
		}
		leftOut = append(leftOut, name)
		if values[name] = kept; kept == "" {
			delete(values, name)
		}
	}
	for _, name := range leftOut {
		// git stops at a gap in its numbered settings.
		if number, ok := strings.CutPrefix(name, "GIT_CONFIG_VALUE_"); ok {
			values["GIT_CONFIG_KEY_"+number], values[name] = "egressbox.leftOut", ""
		}
	}
	if env = envlist.FromMap(values); envlist.Get(env, "PATH") == "" {
		env = envlist.With(env, "PATH", os.DevNull) // to a shell, an empty PATH means the working folder
	}
	slices.Sort(leftOut)
	return env, leftOut
}

func (h Host) trustedPart(name, value, dir string, tools []string) string {
	isUntrusted := func(text string) bool { return h.leadsToWritable(name, text, dir) }
	switch {
	case name == "PATH":
		isUntrusted = func(folder string) bool {
			return h.reaches(folder) || slices.ContainsFunc(tools, func(tool string) bool {
				program := folder + separator + tool
				return Walker(nil).Lstat(program).Err == nil && h.checkProgram(program) != nil
			})
		}
	case name == "PWD" || value == "":
		return value
	case hasEnding(name, "PATH", "_DIRS", "5LIB", "RUBYLIB"):
	case isUntrusted(value):
		return ""
	default:
		return value
	}
	const colon = string(filepath.ListSeparator)
	return strings.Join(slices.DeleteFunc(strings.Split(value, colon), isUntrusted), colon)
}

func hasEnding(name string, endings ...string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// leadsToWritable reads a value in each way that programs do: as it is, as a shell would, and as a URL.
func (h Host) leadsToWritable(name, value, dir string) bool {
	expanded := strings.NewReplacer("~/", "$HOME/", "/proc/self/cwd", "${PWD}").Replace(value)
	expanded = os.Expand(expanded, func(name string) string { return envlist.Get(h.Environ, name) })
	if slices.Contains(searchVariables, name) {
		folder := from(dir, expanded)
		modules, _ := os.ReadDir(folder)
		if h.reaches(folder) || slices.ContainsFunc(modules, func(m fs.DirEntry) bool { return !m.Type().IsRegular() && h.reaches(from(folder, m.Name())) }) {
			return true
		}
	}
	unescaped, _ := url.PathUnescape(value) // then no program takes it for a URL
	texts := slices.Compact([]string{value, expanded, strings.NewReplacer(`\`, "", `"`, "", `'`, "").Replace(expanded), unescaped})
	return slices.ContainsFunc(texts, func(text string) bool { return h.holdsWritablePath(name, text, dir) })
}

// from does not use Join, which would cancel a ".." against a link before it.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, separator) + separator + path
}

// holdsWritablePath tries each run of words, since a path may hold the very characters that part them.
func (h Host) holdsWritablePath(name, text, dir string) bool {
	for start := range len(text) {
		// An option may be joined to its value, as in Perl's -I/lib.
		afterOption := start >= 2 && text[start-2] == '-' && (start == 2 || text[start-3] == ' ') && text[start-1] != '-'
		isURL := start > 0 && strings.HasPrefix(text[start-1:], "://") && !strings.HasPrefix(text[start:], "///")
		if isURL || start > 0 && !afterOption && !strings.Contains(wordBreaks, text[start-1:start]) {
			continue
		}
		for end := start + 1; end <= len(text); end++ {
			if end < len(text) && !strings.Contains(wordBreaks, text[end:end+1]) {
				continue
			}
			word, path := text[start:end], from(dir, text[start:end])
			isPath := namesPath(word, dir, afterOption || hasEnding(name, "PATH", "DIR", "DIRS", "HOME", "_FILE", "CONFIG", "OPT", "OPTS", "OPTIONS"))
			if isPath && h.reaches(path) {
				return true
			}
			if folder, last := filepath.Split(path); !isPath || len(last) > maxName || !Resolve(folder).IsFolder() {
				break
			}
		}
	}
	return false
}

// namesPath tells a path from other text. A sandbox can give a file any name, and must not switch off
// WORKSPACE=staging by that. So a relative one must look like a path or be expected, and start with a name that is there.
func namesPath(word, dir string, isExpected bool) bool {
	first, _, hasFolder := strings.Cut(filepath.ToSlash(word), "/")
	looksLikePath := hasFolder || strings.Contains(strings.Trim(word, "."), ".")
	exists := func(name string) bool { return Walker(nil).Lstat(from(dir, name)).Err == nil }
	// Node looks a bare name up among the packages.
	return filepath.IsAbs(word) || (looksLikePath || isExpected) && exists(first) || isExpected && exists("node_modules/"+first)
}
