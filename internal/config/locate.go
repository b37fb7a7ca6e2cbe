package config

import (
	"fmt"
	"os"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
)

// The functions here find their way in a document whose keys have been checked.

// descend follows names as far as they exist, and returns those that are left.
func (d *document) descend(names []string) (*hujson.Value, []string) {
	value := d.root
	for ; len(names) > 0; names = names[1:] {
		i := slices.Index(namesIn(value), names[0])
		if i < 0 {
			break
		}
		value = &value.Value.(*hujson.Object).Members[i].Value
	}
	return value, names
}

// find returns nil if the entry lacks the key.
func (d *document) find(entry []string, key ...string) *hujson.Value {
	if value, missing := d.descend(slices.Concat(entry, key)); len(missing) == 0 {
		return value
	}
	return nil
}

func namesIn(object *hujson.Value) (names []string) {
	if object != nil {
		for _, pair := range object.Value.(*hujson.Object).Members {
			names = append(names, unquote(pair.Name.Value.(hujson.Literal)))
		}
	}
	return names
}

// rulesIn returns the plain spelling of each rule in a list.
func rulesIn(array *hujson.Value) (rules []string) {
	if array != nil {
		for _, element := range array.Value.(*hujson.Array).Elements {
			rule, _ := policy.ParseDenyRule(unquote(element.Value.(hujson.Literal)))
			rules = append(rules, rule.String())
		}
	}
	return rules
}

// entriesFor returns the way to each of the project's entries, or to the top level if project is empty.
func (d *document) entriesFor(project string) (entries [][]string) {
	if project == "" {
		return [][]string{nil}
	}
	for _, name := range namesIn(d.find(nil, "projects")) {
		if key, _ := absolute(name, d.home, ""); name == project || namesProject(key, project) {
			entries = append(entries, []string{"projects", name})
		}
	}
	return entries
}

// pathTo leads to a key in the project's last entry, which outranks any other, or in a new one.
func (d *document) pathTo(project string, key ...string) []string {
	if entries := d.entriesFor(project); len(entries) > 0 {
		return slices.Concat(entries[len(entries)-1], key)
	}
	return slices.Concat([]string{"projects", project}, key)
}

// put appends to a list or replaces a value, and makes whatever is missing on the way.
func (d *document) put(f fragment) []byte {
	value, missing := d.descend(f.names)
	if len(missing) == 0 && !f.inList {
		return d.replaced(value.StartOffset, value.EndOffset, f.literal)
	}
	f.names = missing
	return d.appended(value, f)
}

// withEmptySettings adds an object to a document that has at most comments.
func (d *document) withEmptySettings() []byte {
	text := slices.Clone(d.text)
	if d.lineStarts[len(d.lineStarts)-1] < len(text) {
		text = append(text, d.lineEnding()...)
	}
	return fmt.Appendf(text, `{%[1]s  "version": %[2]d%[1]s}%[1]s`, d.lineEnding(), formatVersion)
}

// namesProject reports whether a key of "projects" is a spelling of the project.
// A link inside the project does not count, since a sandbox may have made it.
func namesProject(key, project string) bool {
	if project == "" || key == project {
		return key == project
	}
	keyInfo, keyErr := os.Stat(key)
	if keyErr != nil {
		return false
	}
	projectInfo, err := os.Stat(project)
	if err != nil || !os.SameFile(keyInfo, projectInfo) {
		return false
	}
	return hosttrust.Record{}.With(project).PlantedLink(hosttrust.Resolve(key)) == ""
}
