package broker

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

const (
	sshPort = 22
	gitPort = 9418
	// maxRemotes bounds what a repository's config can add to the authority's certificate.
	maxRemotes = 256
	// maxOpenWrites is how many requests may have their bodies in memory at once. Others wait.
	maxOpenWrites = 16
)

// A gate holds what "actions" needs.
type gate struct {
	actions      config.Actions
	readOnly     bool
	repositories []repository
	// doubted are those of them that a sandbox could have named. A push there always asks.
	doubted []repository
	// forges are the hosts on which every write is judged, and not only pushes.
	forges []policy.Rule
	// tunnels are where the remotes that are not HTTP lead.
	tunnels []policy.Target

	openWrites chan struct{}
	uploads    uploads
	// pullRequestTurn is held by the one request that may edit or merge a pull request.
	pullRequestTurn chan struct{}
}

// newGate returns nil if actions are not in force.
func newGate(options Options) (*gate, error) {
	settings := options.Settings
	g := &gate{
		readOnly:   settings.Isolation.Mode.Value == config.ReadOnly,
		openWrites: make(chan struct{}, maxOpenWrites), pullRequestTurn: make(chan struct{}, 1),
	}
	// All of GitHub's names, since one front end may answer for another.
	for _, text := range []string{githubHost, "*." + githubHost} {
		rule, err := policy.ParseDenyRule(text)
		if err != nil {
			return nil, err
		}
		g.forges = append(g.forges, rule)
	}
	if settings.Actions != nil {
		g.actions = *settings.Actions
	} else if !slices.ContainsFunc(settings.Credentials, g.isForGitHub) {
		return nil, nil
	}
	for _, choice := range []*config.Choice{
		&g.actions.Push, &g.actions.OpenPullRequest, &g.actions.ReviewOrMerge, &g.actions.Tracker, &g.actions.OtherWrite,
	} {
		if *choice == "" {
			*choice = config.Ask
		}
	}
	return g, g.addRepositories(options)
}

func (g *gate) isForGitHub(entry config.Credential) bool {
	return entry.From.GitHubApp != nil || slices.ContainsFunc(entry.Hosts, func(rule policy.Rule) bool {
		return slices.ContainsFunc(g.forges, func(forge policy.Rule) bool { return forge.Covers(rule) || rule.Covers(forge) })
	})
}

func (g *gate) addRepositories(options Options) error {
	if len(options.Remotes) > maxRemotes {
		return fmt.Errorf("the project has more than %d git remotes; remove some", maxRemotes)
	}
	for _, text := range g.actions.Repositories {
		listed, err := parseListed(text)
		if err != nil {
			return fmt.Errorf("actions.repositories: %q: %w; write OWNER/NAME or HOST/PATH", text, err)
		}
		g.add(listed)
	}
	listed := len(g.repositories)
	for _, text := range options.Remotes {
		found, err := parseRemote(text)
		if err == nil {
			g.add(found)
		} else if !errors.Is(err, errLocalRemote) {
			options.Notify(fmt.Sprintf("a git remote takes no pushes, because %v; name it in actions.repositories", err))
		}
	}
	// A sandbox cannot write its own project's git config, but it can make a repository in any folder below.
	if len(g.repositories) > listed && (options.DoubtRemotes || options.Writable != nil && options.Writable(filepath.Dir(options.Project))) {
		g.doubted = g.repositories[listed:]
		options.Notify("a sandbox could have written this repository's config, so a push to its remotes always asks and no GitHub App's token covers them; name them in actions.repositories")
	}
	return nil
}

func (g *gate) add(found remote) {
	if !slices.Contains(g.repositories, found.repository) {
		g.repositories = append(g.repositories, found.repository)
	}
	if !found.isHTTP {
		g.tunnels = append(g.tunnels, found.target)
	}
	forge := policy.Target{Host: found.target.Host}
	if forge.Host.IsLocalhost() {
		forge = found.target // its other ports are other services
	}
	g.forges = append(g.forges, policy.RuleFor(forge))
}

func (g *gate) isUnseenTunnel(target policy.Target) bool {
	// Where SSH shares port 443 with HTTPS, interception refuses the former alone.
	return target.Host.String() == "ssh.github.com" || target.Port != 443 && slices.Contains(g.tunnels, target) ||
		(target.Port == sshPort || target.Port == gitPort) && matchesAny(g.forges, target)
}

// checkDestination refuses a push to a repository that is not the run's.
func (g *gate) checkDestination(destination repository) error {
	if slices.Contains(g.repositories, destination) {
		return nil
	}
	denied := refuse("%s is not a remote of this project; to push there, add it to actions.repositories", clip(destination.String()))
	denied.verdict.Rule = "actions.repositories"
	return denied
}

// judge returns the ruling on a write, and the ref that it turned on, if any.
func (g *gate) judge(write github.Write) (ruling rules.Ruling, ref string) {
	choice := g.actions.OtherWrite
	switch write.Action {
	case github.Push:
		if len(write.Refs) == 0 {
			return rules.JudgePush(&g.actions, ""), ""
		}
		for _, candidate := range write.Refs {
			if stricter := ruling.Stricter(rules.JudgePush(&g.actions, candidate)); stricter != ruling {
				ruling, ref = stricter, candidate
			}
		}
		return ruling, ref
	case github.OpenPullRequest:
		choice = g.actions.OpenPullRequest
	case github.ReviewOrMerge:
		choice = g.actions.ReviewOrMerge
	case github.Tracker:
		choice = g.actions.Tracker
	case github.OtherWrite:
	}
	ruling = rules.Ruling{Choice: choice, Rule: "actions." + string(write.Action)}
	// A branch rule can hold a merge back, but never frees one.
	for _, base := range write.Refs {
		ruling, ref = ruling.Stricter(rules.JudgeBranch(&g.actions, base, ruling)), base
	}
	return ruling, ref
}

// forbids reports whether a write is denied whichever ref it moves.
func (g *gate) forbids(write github.Write) bool {
	ruling, _ := g.judge(write)
	return g.readOnly || ruling.Choice == config.Deny
}

// approve returns nil if all the writes may go ahead. It asks nothing if any is
// denied, and else once for each action and repository.
func (x *exchange) approve(writes []github.Write, detail string) error {
	var questions []approvals.Question
	for _, write := range writes {
		destination := newRepository(x.target.Host, write.Repository)
		mustAsk, err := x.gate.check(write, destination)
		if err != nil {
			return err
		}
		if !mustAsk {
			continue
		}
		i := slices.IndexFunc(questions, func(q approvals.Question) bool {
			return q.Action == string(write.Action) && q.Repository == destination.String()
		})
		if i < 0 {
			i = len(questions)
			questions = append(questions, approvals.Question{Action: string(write.Action), Repository: destination.String(), Detail: detail})
		}
		questions[i].Refs = append(questions[i].Refs, write.Refs...)
		if write.Mutation != "" {
			questions[i].Detail += " " + clip(write.Mutation)
		}
	}
	for _, question := range questions {
		subject := strings.TrimSuffix(question.Action+" on "+clip(question.Repository), " on ")
		if err := x.confirm(question, subject); err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) check(write github.Write, destination repository) (mustAsk bool, err error) {
	if g.readOnly {
		return false, refuse("%s is denied in read-only mode", write.Action)
	}
	if write.Action == github.Push {
		if write.Blind || write.Repository == "" {
			return false, refuse("this call does not show which ref or repository it would change; name the branch, or use git push")
		}
		if err := g.checkDestination(destination); err != nil {
			return false, err
		}
	}
	ruling, ref := g.judge(write)
	subject := string(write.Action)
	if ref != "" {
		subject += " to " + clip(ref)
	}
	if ruling.Choice != config.Allow && ruling.Choice != config.Ask {
		return false, denial(ruling, subject)
	}
	return ruling.Choice == config.Ask || write.Action == github.Push && slices.Contains(g.doubted, destination), nil
}
