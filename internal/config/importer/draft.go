package importer

import (
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/sensitive"
)

const (
	noEqual     = "egressbox has no equal"
	alwaysShown = "a sandbox shows the project, its grants, the system's folders and the tools on PATH, and no more"
	agentsOwn   = "that is the agent's own business, and nothing for a sandbox"
)

// A draft gathers what a file says. Its grants and denials are weighed against each other in finish.
type draft struct {
	*job
	settings
	hosts hostDraft
	files fileDraft
}

// A reach is a kind of grant.
type reach uint8

const (
	toHosts reach = 1 << iota
	toFiles
	toAll = toHosts | toFiles
)

// withhold drops the grants that a restriction with no equal may have held.
func (d *draft) withhold(what reach, key, why string) {
	d.hosts.withheld = d.hosts.withheld || what&toHosts != 0
	d.files.withheld = d.files.withheld || what&toFiles != 0
	grants := map[reach]string{toHosts: "hosts and sockets", toFiles: "files", toAll: "hosts, sockets and files"}[what]
	d.notef("%s: all grants of %s are left out, since %s", key, grants, why)
}

// distrustRest is for a section where a key that we do not know may be a restriction.
func (d *draft) distrustRest(section value, what reach) {
	for _, name := range section.unseen() {
		// "allowX": false restricts too.
		if member := section.get(name); member.isSet() || member.raw == false {
			d.withhold(what, member.key, "this key may restrict them, and "+noEqual+"; take it out if you can do without it, and import again")
		}
	}
}

func (d *draft) finish() *settings {
	for _, denial := range d.hosts.denied {
		addOnce(&d.Network.DeniedDomains, denial.String())
	}
	d.finishHosts()
	d.finishFiles()
	return &d.settings
}

func (d *draft) setVariables(variables value) {
	for _, name := range variables.names() {
		member := variables.get(name)
		text, isText := member.raw.(string)
		switch {
		case !isText || !accepts(d.job, "environment", "set", map[string]string{name: text}):
			d.notef("%s: left out; it is not a variable's name with a string", member.key)
		case slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, strings.ToUpper(name)):
			d.notef("%s: left out; egressbox sets the proxy variables", member.key)
			if text != "" && !strings.EqualFold(name, "NO_PROXY") {
				d.useProxy(member)
			}
		case sensitive.Pair(name, text):
			d.notef("%s: left out; it looks secret, so name it in credentials or environment.pass", member.key)
		default:
			d.setVariable(name, text)
		}
	}
}

func (d *draft) setVariable(name, text string) {
	if d.Environment.Set == nil {
		d.Environment.Set = map[string]string{}
	}
	d.Environment.Set[name] = text
}

// restrictCommand adds a rule for the words that a pattern is sure to start with.
func (d *draft) restrictCommand(from entry, pattern string, decision config.Choice) {
	words, isWhole := leadingWords(pattern)
	switch {
	case len(words) == 0:
		d.askAboutCommands(from)
		return
	case !isWhole:
		d.notef("%s: a rule takes whole words, so it now holds for every %q", from, strings.Join(words, " "))
	}
	d.addCommand(words, decision)
	d.notef("command rules hold for the command that egressbox starts, and for an agent's shell tool under its preset; not for other programs that those start")
}

func (d *draft) askAboutCommands(from entry) {
	d.Approvals.Policy = config.AskUntrusted
	d.notef("%s: no rule can say that, so egressbox asks about every command that is not known to be harmless", from)
}

func (d *draft) addCommand(words []string, decision config.Choice) {
	isSame := func(rule commandRule) bool { return rule.Decision == decision && slices.Equal(rule.Prefix, words) }
	if !slices.ContainsFunc(d.Commands.Rules, isSame) {
		d.Commands.Rules = append(d.Commands.Rules, commandRule{words, decision})
	}
}

// leadingWords stops at the first word that a shell or a pattern would not take as it stands.
func leadingWords(pattern string) (words []string, isWhole bool) {
	words = strings.Fields(pattern)
	for i, word := range words {
		if strings.ContainsAny(word, "*?\"'`$|&;<>(){}[]\\~") || strings.HasSuffix(word, "=") || i == 0 && strings.Contains(word, "=") {
			return words[:i], false
		}
	}
	return words, true
}

// addOnce keeps the order of a list.
func addOnce(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
