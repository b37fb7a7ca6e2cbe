package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
)

// An Explanation is what `egressbox explain` prints.
type Explanation struct {
	Decision config.Choice
	text     string
	json     []byte
}

func explained[Facts any](decision config.Choice, text string, facts Facts) (Explanation, error) {
	encoded, err := json.Marshal(facts)
	return Explanation{Decision: decision, text: text, json: encoded}, err
}

// Print writes one line.
func (e Explanation) Print(out io.Writer, asJSON bool) error {
	line := printable.Line(string(e.Decision) + ": " + e.text)
	if asJSON {
		line, out = string(e.json), printable.JSON(out)
	}
	_, err := fmt.Fprintln(out, line)
	return err
}

// Status returns 0 for allow, 1 for deny and 2 for ask.
func (e Explanation) Status() int {
	switch e.Decision {
	case config.Allow:
		return 0
	case config.Ask:
		return 2
	default:
		return 1
	}
}

type hostFacts struct {
	Host     policy.Host   `json:"host"`
	Port     uint16        `json:"port"`
	Decision config.Choice `json:"decision"`
	Reason   policy.Reason `json:"reason"`
	Rule     string        `json:"rule"`
	Source   string        `json:"source"`
}

// ExplainHost judges HOST or HOST:PORT as a client would send it. With no port
// it gives the best verdict of any port, as for a look-up. It resolves nothing.
func ExplainHost(s *workspace.Scope, text string) (Explanation, error) {
	target, err := policy.ParseTarget(text, 0)
	verdict := egress.NewRules(policy.Compile(s.Settings.Network.Policy), runlink.IsServePort(s.Dirs.State)).Check(target)
	facts := hostFacts{Host: target.Host, Port: target.Port, Decision: config.Deny}
	var why string
	switch {
	case err != nil:
		why = fmt.Sprintf("%q (%s): %v", text, verdict.Reason, err)
		if rule, ruleErr := policy.ParseDenyRule(text); ruleErr == nil && !strings.ContainsAny(rule.String(), "*/") {
			why += "; try: egressbox explain " + shellWord(rule.String())
		}
	case s.IsFullAccess():
		verdict = policy.Verdict{Reason: policy.ReasonOpen, Source: string(s.Settings.Isolation.Mode.Source)}
		facts.Decision, why = config.Allow, fmt.Sprintf("%s (%s): full-access (%s) filters nothing", target, verdict.Reason, verdict.Source)
	case verdict.Reason == policy.ReasonOpen:
		verdict.Source = string(s.Settings.SourceOf("isolation.network"))
		facts.Decision, why = config.Allow, fmt.Sprintf("%s (%s): the network is open (%s)", target, verdict.Reason, verdict.Source)
	case verdict.Allows():
		facts.Decision, why = config.Allow, fmt.Sprintf("%s (%s): the rule %s (%s)", target, verdict.Reason, verdict.Rule, verdict.Source)
	case verdict.Decision == policy.Deferred && s.Settings.Approvals.Policy != config.AskNever:
		facts.Decision = config.Ask
		why = fmt.Sprintf("%s (%s): an approver decides, and with none it is denied; %s", target, verdict.Reason, remedy(target, verdict))
	default:
		why = fmt.Sprintf("%s (%s): %s", target, verdict.Reason, remedy(target, verdict))
	}
	facts.Reason, facts.Rule, facts.Source = verdict.Reason, verdict.Rule, verdict.Source
	return explained(facts.Decision, why, facts)
}

type pathFacts struct {
	Decision config.Choice `json:"decision"`
	fileview.Explanation
}

// ExplainPath says what a command could do with a file of the host. To be able to read it counts as allow.
func ExplainPath(s *workspace.Scope, path string, options Options) (Explanation, error) {
	if below, ok := strings.CutPrefix(path+"/", "~/"); ok {
		path = filepath.Join(s.Dirs.Home, below)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(s.Project.Dir, path)
	}
	v, err := launch.Preview(s, options.Overlay)
	if err != nil {
		return Explanation{}, err
	}
	facts := pathFacts{Decision: config.Allow}
	if v == nil {
		facts.Path, facts.Level, facts.Note = path, access.Write, "nothing confines the command's files"
	} else {
		facts.Explanation = v.Explain(path)
	}
	parts := []string{facts.Path + ": " + facts.Level.String() + " access"}
	if facts.Level == access.None {
		facts.Decision, parts[0] = config.Deny, facts.Path+": no access"
	}
	if facts.Rule.Name != "" {
		parts = append(parts, facts.Rule.String())
	} else if v != nil {
		facts.Note = cmp.Or(facts.Note, "nothing grants it; add --read or --write")
	}
	if facts.Note != "" {
		parts = append(parts, facts.Note)
	}
	return explained(facts.Decision, strings.Join(parts, "; "), facts)
}

// ExplainCommand gives the gate's verdict, and runs nothing.
func ExplainCommand(s *workspace.Scope, options Options) (Explanation, error) {
	verdict, _ := launch.Judge(s.Settings, options.Overlay, options.Command)
	text := verdict.Reason
	if len(verdict.Dangers) > 0 {
		text += " [" + strings.Join(verdict.DangerNames(), ", ") + "]"
	}
	return explained(verdict.Decision, text, verdict)
}
