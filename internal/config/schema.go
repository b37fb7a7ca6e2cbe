package config

import (
	"encoding/json"
	"io"
	"maps"
	"strings"
)

// schema is the part of JSON Schema that the settings need.
type schema struct {
	Dialect              string             `json:"$schema,omitempty"`
	Ref                  string             `json:"$ref,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Enum                 []any              `json:"enum,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	MinItems             int                `json:"minItems,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitempty"` // false or a *schema
	Definitions          map[string]*schema `json:"definitions,omitempty"`
	// VS Code reads this one.
	AllowTrailingCommas bool `json:"allowTrailingCommas,omitempty"`
}

func typed(name string) func() *schema { return func() *schema { return &schema{Type: name} } }

func eitherType(a, b string) func() *schema {
	return func() *schema { return &schema{AnyOf: []*schema{{Type: a}, {Type: b}}} }
}

func closedObject() *schema {
	return &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: false}
}

// WriteSchema prints the JSON Schema of a settings file.
func WriteSchema(w io.Writer) error {
	entry, root := closedObject(), closedObject()
	for _, k := range keys() {
		parent := entry
		if k.topLevelOnly {
			parent = root
		}
		names := strings.Split(k.name, ".")
		for _, group := range names[:len(names)-1] {
			if parent.Properties[group] == nil {
				parent.Properties[group] = closedObject()
			}
			parent = parent.Properties[group]
		}
		described := k.schema()
		described.Description = k.about
		parent.Properties[names[len(names)-1]] = described
	}
	maps.Copy(root.Properties, entry.Properties)
	entries := func(about string) *schema {
		return &schema{Description: about, Type: "object", AdditionalProperties: &schema{Ref: "#/definitions/entry"}}
	}
	root.Properties["profiles"] = entries("Settings by name, chosen with --profile.")
	root.Properties["projects"] = entries("Settings for single projects, by absolute path.")
	root.Properties["$schema"] = &schema{Description: "Where an editor finds this schema.", Type: "string"}
	root.Properties["version"] = &schema{Description: "The file's format.", Enum: []any{formatVersion}}
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "egressbox settings"
	root.Definitions, root.AllowTrailingCommas = map[string]*schema{"entry": entry}, true
	return writeJSON(w, root)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
