package config

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

const hidden = "(hidden)"

// A Setting is one key of the merged settings, with no secret in it. A key with
// a single value has Value and Source, and a list has Items.
type Setting struct {
	Value  any    `json:"value,omitempty"`
	Source Source `json:"source,omitempty"`
	Items  []Item `json:"items,omitzero"`
	// withheld is what is not shown. It serves only to tell whether that has changed.
	withheld []string
}

func (s Setting) withholding(secret any) Setting {
	s.withheld = append(s.withheld, fmt.Sprintf("%q", secret))
	return s
}

// An Item is one entry of a list.
type Item struct {
	Value  string `json:"value"`
	Source Source `json:"source"`
}

func single(value any, source Source) Setting { return Setting{Value: value, Source: source} }

func list[T any](values []T, show func(T) Item) Setting {
	items := make([]Item, len(values))
	for i, value := range values {
		items[i] = show(value)
	}
	return Setting{Items: items}
}

func (s *Settings) shown() (all []named[Setting]) {
	for _, k := range keys() {
		all = append(all, named[Setting]{k.name, Sourced[Setting]{Value: k.show(s)}})
		if k.name == "filesystem.denyWrite" {
			all = append(all, named[Setting]{"filesystem.caches", Sourced[Setting]{Value: showPaths(s.Filesystem.Caches)}})
		}
	}
	return all
}

// WriteText prints every setting with its source, presets expanded and secrets left out.
func (s *Settings) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	row := func(text string, source Source) {
		fmt.Fprintf(out, "%-56s  # %s\n", printable.Line(text), printable.Line(string(source)))
	}
	if s.Profile != "" {
		fmt.Fprintf(out, "profile: %s\n", printable.Line(s.Profile))
	}
	for _, entry := range s.shown() {
		switch setting := entry.Value; {
		case setting.Value == "":
			row(entry.name+": none", setting.Source)
		case setting.Items == nil:
			row(fmt.Sprintf("%s: %v", entry.name, setting.Value), setting.Source)
		case len(setting.Items) == 0:
			fmt.Fprintf(out, "%s: none\n", entry.name)
		default:
			fmt.Fprintf(out, "%s:\n", entry.name)
			for _, item := range setting.Items {
				row("  "+item.Value, item.Source)
			}
		}
	}
	return out.Flush()
}

// WriteJSON prints what [Settings.WriteText] does, with the files and the notices, as one JSON object.
func (s *Settings) WriteJSON(w io.Writer) error {
	settings := map[string]Setting{}
	for _, entry := range s.shown() {
		settings[entry.name] = entry.Value
	}
	return writeJSON(w, struct {
		Version  int                `json:"version"`
		Files    map[string]string  `json:"files"`
		Profile  string             `json:"profile"`
		Settings map[string]Setting `json:"settings"`
		Notices  []string           `json:"notices"`
	}{
		formatVersion,
		map[string]string{"administrator": s.Files.Admin, "user": s.Files.User, "repository": s.Files.Repository},
		s.Profile, settings, append([]string{}, s.Notices...),
	})
}

func sortedKeys[T any](byName map[string]T) []string { return slices.Sorted(maps.Keys(byName)) }

// withoutSecrets keeps the origin alone: a webhook's path or query is often its token.
func withoutSecrets(address *url.URL) string {
	if address == nil {
		return ""
	}
	shown := address.Scheme + "://"
	if address.User != nil {
		shown += hidden + "@"
	}
	shown += address.Host
	if address.RequestURI() != "/" {
		shown += "/" + hidden
	}
	return shown
}

func withoutArguments(words []string) string {
	if len(words) > 1 {
		return printable.Command(words[:1]) + " " + hidden
	}
	return printable.Command(words)
}

func showPaths(paths []Path) Setting {
	return list(paths, func(p Path) Item { return Item{p.Path, p.Source} })
}

func showRules(rules []policy.Rule) Setting {
	return list(rules, func(r policy.Rule) Item { return Item{r.String(), Source(r.Source)} })
}

func showWords(s *Settings, name string, words []string) Setting {
	return list(words, func(word string) Item { return Item{word, s.SourceOf(itemKey(name, word))} })
}

func showCeilings(s *Settings) Setting {
	return list(s.Network.Policy.Ceilings, func(c policy.Ceiling) Item {
		return Item{"nothing beyond " + cmp.Or(joinRules(c.Rules), "an empty list"), Source(c.Source)}
	})
}

func joinRules(rules []policy.Rule) string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.String()
	}
	return strings.Join(texts, ", ")
}

func showPublished(s *Settings) Setting {
	return list(s.Network.Publish, func(p PublishedPort) Item {
		return Item{p.String(), s.SourceOf(itemKey("network.publish", p.String()))}
	})
}

func showUpstream(s *Settings) Setting {
	shown := withoutSecrets(s.Network.Upstream)
	if s.Network.UpstreamFromHost {
		shown = "the host's proxy variables"
	}
	return single(shown, s.SourceOf("network.upstreamProxy")).withholding(s.Network.Upstream)
}

func showRequests(s *Settings) Setting {
	return list(s.Network.Requests, func(r RequestRule) Item {
		methods := cmp.Or(strings.Join(r.Methods, ","), "*")
		return Item{fmt.Sprintf("%s %s %s%s", r.Decision, methods, r.Host, cmp.Or(r.Path, "/**")), r.Source}
	})
}

// showVariables gives the values of presets alone, since any other may be a secret.
func showVariables(s *Settings) Setting {
	secrets := map[string]string{}
	shown := list(sortedKeys(s.Environment.Set), func(name string) Item {
		source, value := s.SourceOf(itemKey("environment.set", name)), s.Environment.Set[name]
		if !source.IsPreset() {
			secrets[name], value = value, hidden
		}
		return Item{name + "=" + value, source}
	})
	return shown.withholding(secrets)
}

func showCommands(s *Settings) Setting {
	return list(s.Commands, func(r CommandRule) Item {
		text := string(r.Decision) + " " + printable.Command(r.Prefix)
		if r.Outside {
			text += " (outside the sandbox)"
		}
		return Item{text, r.Source}
	})
}

func showCredentials(s *Settings) Setting {
	secrets := map[string][]string{}
	shown := list(s.Credentials, func(c Credential) Item {
		var from string
		switch {
		case c.From.GitHubApp != nil:
			from = "GitHub App " + c.From.GitHubApp.AppID
			secrets[c.Env] = []string{fmt.Sprint(*c.From.GitHubApp)}
		case c.From.Command != nil:
			from = "command " + withoutArguments(c.From.Command)
			secrets[c.Env] = c.From.Command
		case c.From.File != "":
			from = "file " + c.From.File
		default:
			from = "variable " + c.From.Env
		}
		return Item{fmt.Sprintf("%s for %s, from %s", c.Env, joinRules(c.Hosts), from), c.Source}
	})
	return shown.withholding(secrets)
}

func (s *Settings) actionsOrEmpty() *Actions { return cmp.Or(s.Actions, &Actions{}) }

func showBranches(s *Settings) Setting {
	return list(s.actionsOrEmpty().Branches, func(r BranchRule) Item { return Item{string(r.Decision) + " " + r.Pattern, r.Source} })
}

func showClients(s *Settings) Setting {
	return list(sortedKeys(s.Clients), func(name string) Item {
		client := s.Clients[name]
		text := fmt.Sprintf("%s: profile %s", name, cmp.Or(client.Profile, "none"))
		if client.TokenFile != "" {
			text += ", token in " + client.TokenFile
		}
		if len(client.Addresses) > 0 {
			text += ", from " + strings.Trim(fmt.Sprint(client.Addresses), "[]")
		}
		return Item{text, s.SourceOf(itemKey("clients", name))}
	})
}

func showAuthority(s *Settings) Setting {
	var text string
	if s.Authority != nil {
		text = s.Authority.CertificateFile + ", key in " + s.Authority.KeyFile
	}
	return single(text, s.SourceOf("authority"))
}
