package broker

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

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

// An actionPolicy decides pushes and other writes to a forge, by the "actions" settings.
type actionPolicy struct {
	// settings is replaced by an edit. All else stays as it was at launch.
	settings     atomic.Pointer[config.Actions]
	readOnly     bool
	repositories []repository
	// untrusted are those of them that a sandbox could have named. A push there always asks.
	untrusted []repository
	// forges are the hosts on which every write is judged, and not only pushes.
	forges []policy.Rule
	// tunnels are where the remotes that are not HTTP lead.
	tunnels []policy.Target

	openWrites *semaphore.Weighted
	uploads    uploads
	// wroteRelease says that a write to a release has been allowed or approved.
	wroteRelease atomic.Bool
	// pullRequestLock is held by the one request that may edit or merge a pull request.
	pullRequestLock *semaphore.Weighted
}

// newActionPolicy returns nil if actions are not in force.
func newActionPolicy(options Options) (*actionPolicy, error) {
	settings := options.Settings
	p := &actionPolicy{
		readOnly:   settings.Isolation.Mode.Value == config.ReadOnly,
		openWrites: semaphore.NewWeighted(maxOpenWrites), pullRequestLock: semaphore.NewWeighted(1),
	}
	p.forges = githubForges()
	if settings.Actions == nil && !slices.ContainsFunc(settings.Credentials, p.isForGitHub) {
		return nil, nil
	}
	p.settings.Store(withDefaults(settings.Actions))
	return p, p.addRepositories(options)
}

// githubForges are all of GitHub's names, since one front end may answer for another.
func githubForges() (forges []policy.Rule) {
	for _, text := range []string{githubHost, "*." + githubHost} {
		rule, _ := policy.ParseDenyRule(text) // both are constants
		forges = append(forges, rule)
	}
	return forges
}

func withDefaults(written *config.Actions) *config.Actions {
	actions := *cmp.Or(written, &config.Actions{})
	for _, choice := range []*config.Choice{&actions.Push, &actions.OpenPullRequest, &actions.ReviewOrMerge, &actions.Tracker, &actions.OtherWrite} {
		*choice = cmp.Or(*choice, config.Ask)
	}
	return &actions
}

func (p *actionPolicy) isForGitHub(entry config.Credential) bool {
	return entry.From.GitHubApp != nil || slices.ContainsFunc(entry.Hosts, func(rule policy.Rule) bool {
		return slices.ContainsFunc(p.forges, func(forge policy.Rule) bool { return forge.Covers(rule) || rule.Covers(forge) })
	})
}

func (p *actionPolicy) addRepositories(options Options) error {
	if len(options.Remotes) > maxRemotes {
		return fmt.Errorf("the project has more than %d git remotes; remove some", maxRemotes)
	}
	for _, text := range p.settings.Load().Repositories {
		listed, err := parseListed(text)
		if err != nil {
			return fmt.Errorf("actions.repositories: %q: %w; write OWNER/NAME or HOST/PATH", text, err)
		}
		p.add(listed)
	}
	listed := len(p.repositories)
	for _, text := range options.Remotes {
		found, err := parseRemote(text)
		if err == nil {
			p.add(found)
		} else if !errors.Is(err, errLocalRemote) {
			options.Notify(fmt.Sprintf("a git remote takes no pushes, because %v; name it in actions.repositories", err))
		}
	}
	// A sandbox cannot write its own project's git config, but it can make a repository in any folder below.
	if len(p.repositories) > listed && (options.DoubtRemotes || options.Trust.Covers(filepath.Dir(options.Project))) {
		p.untrusted = p.repositories[listed:]
		options.Notify("a sandbox could have written this repository's config, so a push to its remotes always asks and no GitHub App's token covers them; name them in actions.repositories")
	}
	return nil
}

func (p *actionPolicy) add(found remote) {
	if !slices.Contains(p.repositories, found.repository) {
		p.repositories = append(p.repositories, found.repository)
	}
	if !found.isHTTP {
		p.tunnels = append(p.tunnels, found.target)
	}
	p.forges = append(p.forges, found.forge())
}

func (p *actionPolicy) isOpaqueTunnel(target policy.Target) bool {
	// Where SSH shares port 443 with HTTPS, interception refuses the former alone.
	return target.Host.String() == "ssh.github.com" || target.Port != 443 && slices.Contains(p.tunnels, target) ||
		(target.Port == sshPort || target.Port == gitPort) && matchesAny(p.forges, target)
}

// checkDestination refuses a push to a repository that is not the run's.
func (p *actionPolicy) checkDestination(destination repository) error {
	if slices.Contains(p.repositories, destination) {
		return nil
	}
	denied := refuse("%s is not a remote of this project; to push there, add it to actions.repositories", clip(destination.String()))
	denied.verdict.Rule = "actions.repositories"
	return denied
}

// judge returns the ruling on a write, and the ref that it turned on, if any.
func (p *actionPolicy) judge(write github.Write) (ruling rules.Ruling, ref string) {
	settings := p.settings.Load()
	choice := settings.OtherWrite
	switch write.Action {
	case github.Push:
		if len(write.Refs) == 0 {
			return rules.JudgePush(settings, ""), ""
		}
		for _, candidate := range write.Refs {
			if stricter := ruling.Stricter(rules.JudgePush(settings, candidate)); stricter != ruling {
				ruling, ref = stricter, candidate
			}
		}
		return ruling, ref
	case github.OpenPullRequest:
		choice = settings.OpenPullRequest
	case github.ReviewOrMerge:
		choice = settings.ReviewOrMerge
	case github.Tracker:
		choice = settings.Tracker
	case github.OtherWrite:
	}
	ruling = rules.Ruling{Choice: choice, Rule: "actions." + string(write.Action)}
	// A branch rule can hold a merge back, but never frees one.
	for _, base := range write.Refs {
		ruling, ref = ruling.Stricter(rules.JudgeBranch(settings, base, ruling)), base
	}
	return ruling, ref
}

// forbids reports whether a write is denied whichever ref it moves.
func (p *actionPolicy) forbids(write github.Write) bool {
	ruling, _ := p.judge(write)
	return p.readOnly || ruling.Choice == config.Deny
}

// approve returns nil if all the writes may go ahead. It asks nothing if any is
// denied, and else once for each action and repository.
func (x *exchange) approve(writes []github.Write, detail string) error {
	var questions []approvals.Question
	for _, write := range writes {
		destination := newRepository(x.target.Host, write.Repository)
		mustAsk, err := x.checkWrite(write, destination)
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

// holdWrite judges a write for as long as its request is in progress.
func (x *exchange) holdWrite(write github.Write) rules.Ruling {
	return x.held.hold(string(write.Action), func() rules.Ruling {
		ruling, _ := x.actions.judge(write)
		if write.Merge != nil && len(write.Refs) == 0 && len(x.actions.settings.Load().Branches) > 0 {
			// Branch rules came after the request began, so its base was not looked up.
			return ruling.Stricter(rules.Ruling{Choice: config.Deny, Rule: "actions.branches"})
		}
		return ruling
	})
}

func (x *exchange) checkWrite(write github.Write, destination repository) (mustAsk bool, err error) {
	p := x.actions
	if p.readOnly {
		return false, refuse("%s is denied in read-only mode", write.Action)
	}
	if write.Action == github.Push {
		if write.UnknownRef || write.Repository == "" {
			return false, refuse("this call does not show which ref or repository it would change; %s",
				cmp.Or(write.Advice, "name the branch, or use git push"))
		}
		if err := p.checkDestination(destination); err != nil {
			return false, err
		}
	}
	ruling := x.holdWrite(write)
	_, ref := p.judge(write)
	subject := string(write.Action)
	if ref != "" {
		subject += " to " + clip(ref)
	}
	if ruling.Choice != config.Allow && ruling.Choice != config.Ask {
		denied := denial(ruling, subject)
		if write.Advice != "" {
			denied.detail += "; " + write.Advice
		}
		return false, denied
	}
	return ruling.Choice == config.Ask || write.Action == github.Push && slices.Contains(p.untrusted, destination), nil
}
