package rules

import (
	"strings"

	"github.com/egressbox/egressbox/internal/config"
)

type branchRule config.BranchRule

// JudgePush rules on moving a full ref. The empty ref stands for an upload that moves none.
func JudgePush(actions *config.Actions, ref string) Ruling {
	ruling := JudgeBranch(actions, ref, Ruling{Choice: actions.Push, Rule: "actions.push"})
	return ruling.Stricter(Ruling{Choice: actions.PushFloor, Rule: "actions.push"})
}

// JudgeBranch rules on a full ref by "branches" alone, and returns fallback where they say nothing.
func JudgeBranch(actions *config.Actions, ref string, fallback Ruling) Ruling {
	var ruling Ruling
	// On a server whose files ignore case, Main is main.
	for _, match := range []func(string, string) bool{matchText, matchFolded} {
		var matching []branchRule
		for _, rule := range actions.Branches {
			if match(branchRule(rule).fullPattern(), ref) {
				matching = append(matching, branchRule(rule))
			}
		}
		ruling = ruling.Stricter(decide(matching, fallback))
	}
	return ruling
}

func (r branchRule) fullPattern() string {
	if strings.HasPrefix(r.Pattern, "refs/") {
		return r.Pattern
	}
	return "refs/heads/" + r.Pattern
}

func (r branchRule) tightensOnly() bool { return r.TightenOnly }

func (r branchRule) ruling() Ruling {
	return Ruling{Choice: r.Decision, Rule: "actions.branches " + r.Pattern, Source: r.Source}
}

func (r branchRule) covers(other branchRule) bool {
	return matchText(r.fullPattern(), other.fullPattern())
}
