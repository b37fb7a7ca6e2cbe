package api

import (
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/egressbox/egressbox/policy"
)

// Rules is the user's saved rules. A project is an absolute path, or empty for
// the rules that hold everywhere. An edit returns once it is saved, and the text
// of an error is shown to the user.
type Rules interface {
	// List returns every rule, those of each project included.
	List() ([]Rule, error)
	// CheckAllow returns [ErrRefused] for an allow rule that would allow nothing.
	CheckAllow(rule policy.Rule, project string) error
	Allow(rule policy.Rule, project string) (changed bool, err error)
	Deny(rule policy.Rule, project string) (changed bool, err error)
	// Forget takes the rule out of the lists, and reports whether it was in one.
	Forget(rule policy.Rule, project string, lists []Effect) (found bool, err error)
	// Rejudge says what the rules now make of each block. Deferred means that an allow
	// rule would lift it, and the zero verdict that the settings cannot be read.
	Rejudge([]Block) []policy.Verdict
}

// A Block is a decision that refused a host.
type Block struct {
	policy.Event
	Project string
	// IsRunning says that the sandbox is still there, and so are the rules of its flags.
	IsRunning bool
}

// ErrRefused, wrapped in the error of an edit, makes it a 409 and not a 500. It
// is for an edit that the settings rule out, as strictAllowlist does.
var ErrRefused = errors.New("the settings do not permit that")

// An Effect says which list a rule is in.
type Effect string

// The effects.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
)

// A Rule is a saved rule, as the API shows it.
type Rule struct {
	Rule     string `json:"rule"`
	Decision Effect `json:"decision"`
	Project  string `json:"project,omitempty"`
	Profile  string `json:"profile,omitempty"`
	Source   string `json:"source,omitempty"`
	// ReadOnly marks one that Forget cannot reach: a profile's, a preset's or the administrator's.
	ReadOnly bool `json:"readOnly,omitempty"`
}

func (s *Server) listRules(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery(r, "project")
	if err != nil {
		return err
	}
	project, err := parseProject(query.Get("project"))
	if err != nil {
		return err
	}
	all, err := s.options.Rules.List()
	if err != nil {
		return err
	}
	elsewhere := func(rule Rule) bool { return project != "" && rule.Project != "" && rule.Project != project }
	rules := slices.DeleteFunc(append([]Rule{}, all...), elsewhere)
	return reply(w, map[string][]Rule{"rules": rules})
}

func (s *Server) addRule(w http.ResponseWriter, r *http.Request) error {
	if _, err := readQuery(r); err != nil {
		return err
	}
	body, err := readJSON[struct {
		Rule     string `json:"rule"`
		Decision Effect `json:"decision"`
		Project  string `json:"project"`
		Force    bool   `json:"force"`
	}](r, `{"rule": "example.com", "decision": "allow"}`)
	if err != nil {
		return err
	}
	parse, save := policy.ParseDenyRule, s.options.Rules.Deny
	if body.Decision == Allow {
		parse, save = policy.ParseAllowRule, s.options.Rules.Allow
	} else if body.Decision != Deny {
		return refuse(http.StatusBadRequest, "the decision must be allow or deny")
	}
	rule, err := parse(body.Rule)
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	project, err := parseProject(body.Project)
	if err != nil {
		return err
	}
	if body.Decision == Allow && !body.Force {
		if err := s.options.Rules.CheckAllow(rule, project); err != nil {
			return editError(err)
		}
	}
	if _, err := save(rule, project); err != nil {
		return editError(err)
	}
	return reply(w, Rule{Rule: rule.String(), Decision: body.Decision, Project: project})
}

func (s *Server) forgetRule(w http.ResponseWriter, r *http.Request) error {
	query, err := readQuery(r, "rule", "project", "decision")
	if err != nil {
		return err
	}
	if !query.Has("rule") {
		return refuse(http.StatusBadRequest, "name the rule in the query, as in /v1/rules?rule=example.com")
	}
	rule, err := policy.ParseDenyRule(query.Get("rule"))
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	project, err := parseProject(query.Get("project"))
	if err != nil {
		return err
	}
	lists := []Effect{Allow, Deny}
	if only := Effect(query.Get("decision")); slices.Contains(lists, only) {
		lists = []Effect{only}
	} else if query.Has("decision") {
		return refuse(http.StatusBadRequest, "the decision must be allow or deny")
	}
	if found, err := s.options.Rules.Forget(rule, project, lists); err != nil {
		return editError(err)
	} else if !found {
		return refuse(http.StatusNotFound, "%s is not among the saved rules there", rule)
	}
	return reply(w, map[string]string{"rule": rule.String()})
}

// readQuery refuses what it does not know: a misspelt project would widen an edit to every project.
func readQuery(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	for name, values := range query {
		if !slices.Contains(known, name) || len(values) > 1 {
			return nil, refuse(http.StatusBadRequest, "the query parameter %q is unknown or repeated", name)
		}
	}
	return query, nil
}

func parseProject(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if !filepath.IsAbs(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", refuse(http.StatusBadRequest, "the project must be an absolute path")
	}
	return filepath.Clean(text), nil
}

func editError(err error) error {
	if errors.Is(err, ErrRefused) {
		return refuse(http.StatusConflict, "%v", err)
	}
	return err
}
