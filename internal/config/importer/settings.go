package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf16"

	"github.com/tailscale/hujson"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// settings is a settings file, a profile or a project's entry, as it is written.
type settings struct {
	Isolation struct {
		Mode              config.Mode `json:"mode,omitempty"`
		Network           policy.Mode `json:"network,omitempty"`
		Protected         []string    `json:"protected,omitempty"`
		AllowTrustService bool        `json:"allowTrustService,omitempty"`
	} `json:"isolation,omitzero"`
	Network struct {
		AllowedDomains      []string `json:"allowedDomains,omitempty"`
		DeniedDomains       []string `json:"deniedDomains,omitempty"`
		StrictAllowlist     bool     `json:"strictAllowlist,omitempty"`
		AllowUnixSockets    []string `json:"allowUnixSockets,omitempty"`
		AllowAllUnixSockets bool     `json:"allowAllUnixSockets,omitempty"`
		UpstreamProxy       string   `json:"upstreamProxy,omitempty"`
	} `json:"network,omitzero"`
	Filesystem struct {
		AllowRead              []string `json:"allowRead,omitempty"`
		AllowWrite             []string `json:"allowWrite,omitempty"`
		AllowDevices           []string `json:"allowDevices,omitempty"`
		DenyRead               []string `json:"denyRead,omitempty"`
		DenyWrite              []string `json:"denyWrite,omitempty"`
		GlobsMatchExistingOnly bool     `json:"globsMatchExistingOnly,omitempty"`
	} `json:"filesystem,omitzero"`
	Environment struct {
		Inherit config.Inherit    `json:"inherit,omitempty"`
		Set     map[string]string `json:"set,omitempty"`
	} `json:"environment,omitzero"`
	Approvals struct {
		Policy config.AskPolicy `json:"policy,omitempty"`
	} `json:"approvals,omitzero"`
	Commands struct {
		Rules []commandRule `json:"rules,omitempty"`
	} `json:"commands,omitzero"`
	Profiles map[string]*settings `json:"profiles,omitempty"`
	Projects map[string]*settings `json:"projects,omitempty"`
}

type commandRule struct {
	Prefix   []string      `json:"prefix"`
	Decision config.Choice `json:"decision"`
}

func (s *settings) text() ([]byte, error) {
	var compact, escaped bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(s); err != nil {
		return nil, err
	}
	formatted, err := hujson.Format(compact.Bytes())
	// The text may go to a terminal.
	for _, char := range string(formatted) {
		if strconv.IsPrint(char) || char == '\n' || char == '\t' {
			escaped.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.Bytes(), err
}

// accepts reports whether a settings file may have this value for a key.
func accepts[T any](j *job, group, name string, value T) bool {
	text, err := json.Marshal(map[string]map[string]T{group: {name: value}})
	return err == nil && config.Validate(text, j.Home) == nil
}
