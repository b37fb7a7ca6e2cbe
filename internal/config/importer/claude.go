package importer

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
)

type claudeReader struct {
	*draft
	// own is the folder that a user's settings start their paths from. It is empty for a project's.
	own string
	// closed holds the tools that are denied or asked about as a whole, so that no allow rule counts.
	closed map[string]bool
	// lostCommand says that a rule against a command has become the policy untrusted, which an allow rule would undo.
	lostCommand bool
	otherRules  []string
}

func readClaude(d *draft, top value) {
	c := &claudeReader{draft: d, closed: map[string]bool{}}
	if file, err := filepath.Abs(d.File); err == nil && path.Dir(filepath.ToSlash(file)) == path.Join(d.Home, ".claude") {
		c.own = "~/.claude"
	}
	d.grantProject()
	d.setVariables(top.get("env"))
	sandbox, permissions := top.get("sandbox"), top.get("permissions")
	isSandboxed := sandbox.get("enabled").isTrue()
	readRuntime(d, sandbox, c.anchorSandboxPath)
	d.files.protected = append(d.files.protected, ".claude/settings.json", ".claude/settings.local.json", ".claude/skills")
	switch permissions.get("defaultMode").text() {
	case "plan":
		d.files.readOnly = true
	case "dontAsk":
		d.Approvals.Policy = config.AskNever
	}
	if sandbox.get("autoAllowBashIfSandboxed").isFalse() {
		d.Approvals.Policy = config.AskUntrusted
	}
	sandbox.skip("allowUnsandboxedCommands", "failIfUnavailable", "enabledPlatforms") // ours is always the strict way
	sandbox.leaveOut(`a command rule with "outside" runs a tool with no sandbox`, "excludedCommands")
	d.distrustRest(sandbox, toAll)

	for _, e := range permissions.get("deny").entries() {
		c.restrict(e, config.Deny)
	}
	for _, e := range permissions.get("ask").entries() {
		c.restrict(e, config.Ask)
	}
	if len(c.otherRules) > 0 {
		d.notef("the rules against %s: left out; %s", strings.Join(c.otherRules, ", "), agentsOwn)
	}
	for _, e := range permissions.get("allow").entries() {
		c.allow(e)
	}
	// Without the sandbox, an edit there still needs a yes.
	folders := &d.files.read
	if isSandboxed {
		folders = &d.files.write
	}
	d.grant(folders, false, permissions.get("additionalDirectories").entries()...)
	permissions.leaveOut(agentsOwn, "disableBypassPermissionsMode", "disableAutoMode", "skipDangerousModePermissionPrompt")
	permissions.leaveOut(alwaysShown, "blockReadsOutsideWorkingDirectories")
	d.distrustRest(permissions, toAll)
	top.leaveOutRest(agentsOwn)
	d.notef("to run Claude Code itself under these settings, add --preset claude")
}

// splitRule takes Tool(specifier) apart. The specifier is empty for all uses of the tool.
func (c *claudeReader) splitRule(e entry) (tool, specifier string) {
	tool, specifier, hasSpecifier := strings.Cut(e.text, "(")
	specifier, isClosed := strings.CutSuffix(specifier, ")")
	if hasSpecifier && !isClosed && !strings.HasSuffix(e.key, "allow") {
		c.failf("%s: the closing bracket is missing", e)
	} else if hasSpecifier && !isClosed {
		return "", ""
	}
	if specifier = strings.TrimSpace(specifier); specifier == "*" || specifier == "domain:*" || specifier == ":*" {
		specifier = ""
	}
	switch tool = strings.TrimSpace(tool); tool {
	case "Write", "MultiEdit", "NotebookEdit", "Grep", "Glob":
		if strings.HasSuffix(e.key, "allow") {
			break // Claude Code grants nothing by these
		} else if tool == "Grep" || tool == "Glob" {
			return "Read", specifier
		}
		return "Edit", specifier
	}
	return tool, specifier
}

func (c *claudeReader) restrict(e entry, decision config.Choice) {
	tool, specifier := c.splitRule(e)
	if written, _, _ := strings.Cut(e.text, "("); specifier == "" && written != tool && written != "Write" {
		tool = "" // to lose one of several tools for files restricts no file
	}
	if (tool == "Read" || tool == "Edit") && specifier != "" && c.clean(specifier) == project {
		specifier = ""
	}
	if specifier == "" && tool != "" {
		c.closed[tool] = true
	}
	domain, isDomain := strings.CutPrefix(specifier, "domain:")
	switch {
	case tool == "*":
		c.withhold(toAll, e.String(), "it holds for every tool")
		fallthrough
	case tool == "Bash" && specifier == "":
		c.lostCommand = true
		c.askAboutCommands(e)
	case tool == "Bash":
		pattern := strings.TrimSuffix(strings.TrimSuffix(specifier, ":*"), " *")
		words, _ := leadingWords(pattern)
		c.lostCommand = c.lostCommand || len(words) == 0
		c.restrictCommand(e, pattern, decision)
	case tool == "WebFetch" && isDomain && decision == config.Deny:
		c.denyHosts(entry{e.key, strings.TrimSpace(domain)})
	case tool == "WebFetch" && specifier != "":
		c.doubtHosts(entry{e.key, strings.TrimSpace(domain)})
	case tool == "Edit" && specifier == "":
		c.files.readOnly = true
		c.notef("%s: a sandbox cannot tell an agent's edits from other writes, so it is read-only", e)
	case tool == "Read" && specifier == "":
		c.withhold(toFiles, e.String(), "it holds for every file; the project itself is always readable")
	case tool == "Read" || tool == "Edit":
		list := map[string]*[]pathRule{"Read": &c.files.denyRead, "Edit": &c.files.denyWrite}[tool]
		c.deny(list, c.anchorRulePath(entry{e.key, specifier}, true)...)
		if decision == config.Ask {
			c.notef("%s: egressbox does not ask about files, so it is denied", e)
		}
	default:
		name, _, _ := strings.Cut(e.text, "(")
		addOnce(&c.otherRules, name)
	}
}

func (c *claudeReader) allow(e entry) {
	tool, specifier := c.splitRule(e)
	domain, isDomain := strings.CutPrefix(specifier, "domain:")
	pattern := strings.TrimSuffix(strings.TrimSuffix(specifier, ":*"), " *")
	words, isWhole := leadingWords(pattern)
	switch {
	case c.closed[tool]:
		c.notef("%s: the rules for %s are left out, since a rule restricts all of that tool", e.key, tool)
	case tool == "Bash" && c.Approvals.Policy != config.AskUntrusted:
		c.notef("%s: the rules for Bash are left out; a sandboxed command needs none", e.key)
	case tool == "Bash" && isWhole && len(words) > 0 && pattern != specifier && !c.lostCommand:
		c.addCommand(words, config.Allow)
	case tool == "WebFetch" && isDomain:
		c.allowHosts(entry{e.key, strings.TrimSpace(domain)})
	case tool == "Read" && specifier != "":
		c.grant(&c.files.read, false, c.anchorRulePath(entry{e.key, specifier}, false)...)
	case tool == "Edit" && specifier != "":
		c.grant(&c.files.write, false, c.anchorRulePath(entry{e.key, specifier}, false)...)
	default:
		// Such a rule may hold a secret, so it is not quoted.
		c.notef("%s: rules for whole tools, exact commands and the agent's own tools are left out; %s", e.key, noEqual)
	}
}

// anchorRulePath reads a path as in .gitignore, where // is the root, and / the folder that the settings are for.
func (c *claudeReader) anchorRulePath(e entry, isDenial bool) []entry {
	switch text := e.text; {
	case strings.HasPrefix(text, "//"):
		e.text = text[1:]
	case strings.HasPrefix(text, "/"):
		return c.anchorSandboxPath(entry{e.key, "." + text}, isDenial)
	case isDenial && !slices.Contains([]byte("~!$"), text[0]) && !strings.Contains(strings.TrimSuffix(strings.TrimSuffix(text, "/**"), "/"), "/") && !strings.HasPrefix(text, "**"):
		e.text = "**/" + text // a bare name matches at any depth
	}
	return []entry{e}
}

// anchorSandboxPath denies a user's relative path in the project too, which is what most mean by it.
func (c *claudeReader) anchorSandboxPath(e entry, isDenial bool) []entry {
	if c.own == "" || strings.ContainsAny(e.text[:1], "/~$!") || c.isWindowsPath(e.text) {
		return []entry{e}
	}
	inOwn := entry{e.key, c.own + "/" + e.text}
	if isDenial {
		return []entry{inOwn, e}
	}
	return []entry{inOwn}
}
