package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testdocs"
)

func TestGeneratedTableOfKeys(t *testing.T) {
	defaults := newFixture(t).load()
	rows := [][]string{{"Key", "Meaning"}}
	for _, k := range keys() {
		name, meaning := "`"+k.name+"`", k.about
		if k.isFollowed {
			name += "†"
		}
		if values := describeValues(k.schema(), k.show(defaults).Value); values != "" {
			meaning += " " + values
		}
		rows = append(rows, []string{name, meaning})
	}
	testdocs.Table(t, "../../docs/configuration.md", "keys", rows)
}

// describeValues lists an object's fields or a key's choices, with the default in bold.
func describeValues(s *schema, byDefault any) string {
	if s.Items != nil {
		s = s.Items
	} else if entry, isMap := s.AdditionalProperties.(*schema); isMap {
		s = entry
	}
	if len(s.Properties) > 0 {
		return "Fields: `" + strings.Join(sortedKeys(s.Properties), "`, `") + "`"
	}
	if byDefault == nil {
		return ""
	}
	chosen, choices := fmt.Sprint(byDefault), s.Enum
	// A default with a space in it is a description, and no value.
	if len(choices) == 0 && !slices.Contains([]string{"", "false", "[]"}, chosen) && !strings.Contains(chosen, " ") {
		choices = []any{byDefault}
	}
	var words []string
	for _, choice := range choices {
		word := fmt.Sprintf("`%v`", choice)
		if fmt.Sprint(choice) == chosen {
			word = "**" + word + "**"
		}
		if !slices.Contains(words, word) { // true and "true" read alike
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}
