package toolsettings

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

const (
	// maxEntries bounds the search for links in a folder of skills or the like.
	maxEntries = 1000
	// maxImportDepth is how far agents follow the imports in their instructions.
	maxImportDepth = 5
	// hookSeconds outlasts any question, since an agent runs the command once its hook has timed out.
	hookSeconds = 7 * 24 * 60 * 60
)

// An agentFolder fills the project's private folder for an agent from the user's own.
type agentFolder struct {
	bringer
	host, inside string
}

func (b bringer) bringAgent() {
	agents := b.Settings.Agents()
	i := slices.IndexFunc(agents, func(agent config.Agent) bool { return agent.Name == b.preset })
	if i < 0 {
		return
	} else if !agents[i].IsPrivate {
		b.notice("%s works with your own folder, since that is granted, so its shell commands do not pass the command gate", b.preset)
		return
	}
	switch b.preset {
	case "claude":
		b.folder(".claude", b.pathIn("CLAUDE_CONFIG_DIR", b.inHome(".claude"))).bringClaude()
	case "codex":
		b.folder(".codex", b.pathIn("CODEX_HOME", b.inHome(".codex"))).bringCodex()
	case "gemini":
		b.folder(".gemini", filepath.Join(b.pathIn("GEMINI_CLI_HOME", b.Home), ".gemini")).bringGemini()
	case "opencode":
		b.folder(".config/opencode", filepath.Join(b.pathIn("XDG_CONFIG_HOME", b.inHome(".config")), "opencode")).bringOpencode()
	case "copilot":
		b.folder(".copilot", b.pathIn("COPILOT_HOME", b.inHome(".copilot"))).bringCopilot()
	}
}

func (b bringer) folder(inside, host string) agentFolder {
	return agentFolder{b, host, b.inHome(inside)}
}

// settings returns one of the user's files, or nil.
func (f agentFolder) settings(name string) seed.Object {
	return f.settingsAt(filepath.Join(f.host, name))
}

func (b bringer) settingsAt(path string) seed.Object {
	content, _ := b.readAtMost(path, seed.MaxSize)
	settings, err := seed.Parse(path, content)
	if err != nil {
		b.notice("your settings in %s do not apply inside: %v", path, err)
	}
	return settings
}

// plant has settings merged into a file inside, without their secrets, and shows the scripts that they name.
func (f agentFolder) plant(name string, settings seed.Object, news ...string) {
	var s scrubber
	if settings = s.object(nil, settings); len(s.leftOut) > 0 {
		news = append(news, fmt.Sprintf("secrets in your %s stay outside (%s); to use one, name a variable there, and give that with credentials or --env", name, strings.Join(s.leftOut, ", ")))
	}
	for _, command := range s.commands {
		if !f.CouldWrite(f.host) { // or a sandbox could choose what the next one sees
			f.showScripts(command)
		}
	}
	for i, line := range news {
		news[i] = "preset " + f.preset + ": " + line
	}
	if len(settings) > 0 {
		f.Seeds[filepath.Join(f.inside, name)] = seed.Seed{Settings: settings, News: news}
	}
}

// mirror is for files that need no change beyond their secrets.
func (f agentFolder) mirror(names ...string) {
	for _, name := range names {
		f.plant(name, f.settings(name))
	}
}

// showScripts leaves out any other file that a command names, since that may hold anything.
func (f agentFolder) showScripts(command string) {
	expand := strings.NewReplacer(`"`, "", "'", "", "file://", "", "${HOME}", f.Home, "$HOME", f.Home, "~/", f.Home+"/")
	command = expand.Replace(command)
	for _, word := range append(strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n;|&()<>=", r) }), command) {
		info, err := os.Stat(word)
		if err != nil || !filepath.IsAbs(word) || !info.Mode().IsRegular() {
			continue
		}
		if info.Mode()&0o111 != 0 || slices.Contains([]string{".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}, filepath.Ext(word)) {
			f.showPath(filepath.Clean(word))
		}
	}
}

// show shows files and folders that hold instructions or code.
func (f agentFolder) show(names ...string) {
	for _, name := range names {
		path := filepath.Join(f.host, name)
		f.showPath(path)
		f.showImports(path, maxImportDepth)
		f.showLinked(path)
	}
}

func (f agentFolder) showPath(path string) {
	if _, err := os.Stat(path); err != nil || slices.Contains(f.Shown, path) {
		return
	}
	isCovered := slices.ContainsFunc(f.Shown, func(shown string) bool { return fsutil.Within(path, shown) })
	f.Shown = append(f.Shown, path)
	if name, isOwn := strings.CutPrefix(path, f.host+string(filepath.Separator)); isOwn && !isCovered && (f.host != f.inside || !f.HasMounts) {
		f.Seeds[filepath.Join(f.inside, name)] = seed.Seed{Link: path}
	}
}

// showLinked follows the links in a folder, which is how skills are often installed.
func (f agentFolder) showLinked(folder string) {
	for _, entry := range entriesOf(folder) {
		if entry.Type()&fs.ModeSymlink != 0 {
			f.showPath(filepath.Join(folder, entry.Name()))
		}
	}
}

func entriesOf(folder string) []fs.DirEntry {
	entries, _ := os.ReadDir(folder) // most agents lack most folders
	return entries[:min(len(entries), maxEntries)]
}

// showImports shows the instructions that a file of them takes in with @PATH.
func (f agentFolder) showImports(path string, depth int) {
	if filepath.Ext(path) != ".md" || depth == 0 {
		return
	}
	content, _ := fsutil.ReadSmall(path, maxFileSize)
	for word := range strings.FieldsSeq(string(content)) {
		imported, isImport := strings.CutPrefix(strings.TrimRight(word, ".,;:)"), "@")
		if rest, inHome := strings.CutPrefix(imported, "~/"); inHome {
			imported = f.inHome(rest)
		} else if !filepath.IsAbs(imported) {
			imported = filepath.Join(filepath.Dir(path), imported)
		}
		if isImport && filepath.Ext(imported) == ".md" && !slices.Contains(f.Shown, imported) && !f.CouldWrite(path) {
			f.showPath(imported)
			f.showImports(imported, depth-1)
		}
	}
}

// copyEntries is for a folder that the agent or the gate has to add to. own is the file in it that the agent writes.
func (f agentFolder) copyEntries(folder, own string) {
	for _, entry := range entriesOf(filepath.Join(f.host, folder)) {
		name := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(filepath.Join(f.host, name)); {
		case err != nil:
		case info.IsDir():
			f.show(name)
		case filepath.Ext(name) == ".json":
			f.mirror(name)
		case entry.Name() == own:
			f.copyFile(filepath.Join(f.host, name), filepath.Join(folder, "host-"+own))
		default:
			f.copyFile(filepath.Join(f.host, name), name)
		}
	}
}

func (f agentFolder) copyFile(source, name string) {
	content, _ := f.read(source)
	info, err := os.Stat(source)
	if err != nil || len(content) == 0 {
		return
	}
	copied := seed.Seed{Copy: []byte(sensitive.Redact(string(content))), IsProgram: info.Mode()&0o111 != 0}
	if string(copied.Copy) != string(content) {
		copied.News = []string{fmt.Sprintf("preset %s: what looks like a secret in %s reads %s inside", f.preset, source, sensitive.Redacted)}
	}
	f.Seeds[filepath.Join(f.inside, name)] = copied
}

// showAbove shows instructions in the folders around the project. It follows no link, since a repository may have put it there.
func (f agentFolder) showAbove(names ...string) {
	for folder := f.Project; filepath.IsAbs(folder) && folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		for _, name := range names {
			if info, err := os.Lstat(filepath.Join(folder, name)); err == nil && info.Mode().IsRegular() {
				f.showPath(filepath.Join(folder, name))
			}
		}
	}
}

// showShared shows skills and instructions that several agents read.
func (f agentFolder) showShared(names ...string) {
	for _, name := range names {
		f.showPath(f.inHome(name))
		f.showLinked(f.inHome(name))
	}
}

// switchOffSandbox is for an agent's own sandbox, which needs namespaces or a container engine.
func (f agentFolder) switchOffSandbox(settings seed.Object, canNest bool, path ...string) seed.Object {
	if value := string(settings.Get(path...)); value == "" || value == "false" || canNest && f.canNest() {
		return settings
	}
	advice := "put its limits in egressbox's settings"
	if canNest {
		advice += f.nestingAdvice(", or ")
	}
	f.notice("%s's own sandbox (%s) cannot start in this one, and is off; %s", f.preset, strings.Join(path, "."), advice)
	return settings.With(seed.JSON(false), path...)
}

func (b bringer) canNest() bool { return b.HasMounts && b.Settings.Isolation.AllowNestedNamespaces }

// defaulting sets a value that the user has not chosen.
func defaulting[Value any](settings seed.Object, value Value, path ...string) seed.Object {
	if settings.Get(path...) != nil {
		return settings
	}
	return settings.With(seed.JSON(value), path...)
}

// forProject keeps the members that are named for the project, or for a folder above or in it.
func (b bringer) forProject(byFolder seed.Object) seed.Object {
	return slices.DeleteFunc(byFolder, func(member seed.Member) bool {
		return !fsutil.Within(b.Project, member.Name) && !fsutil.Within(member.Name, b.Project)
	})
}
