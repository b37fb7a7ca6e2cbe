package commandgate

import (
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
)

// ruleMatches holds the first rule of each kind that some segment matches.
type ruleMatches struct {
	allow, ask, deny *config.CommandRule
	// These could match once the words are known.
	possibleAsk, possibleDeny *config.CommandRule
	outside                   []*config.CommandRule
	// uncovered is the first segment that is neither read-only nor allowed.
	uncovered []string
}

// matchRules reads a rule strictly where it gives something, and broadly where
// it takes something away.
func matchRules(rules []config.CommandRule, segments []segment) ruleMatches {
	var matches ruleMatches
	keep := func(first **config.CommandRule, rule *config.CommandRule) {
		if *first == nil {
			*first = rule
		}
	}
	for _, segment := range segments {
		covered := segment.readOnly
		for i := range rules {
			rule := &rules[i]
			if len(rule.Prefix) == 0 {
				continue
			}
			exact := startsWith(segment.words, rule.Prefix)
			if exact && rule.Outside && !slices.Contains(matches.outside, rule) {
				matches.outside = append(matches.outside, rule)
			}
			switch {
			case rule.Decision == config.Allow:
				if exact {
					covered = true
					keep(&matches.allow, rule)
				}
			case !resembles(segment.words, rule.Prefix, couldEqual):
			case !resembles(segment.words, rule.Prefix, equal):
				if rule.Decision == config.Ask {
					keep(&matches.possibleAsk, rule)
				} else {
					keep(&matches.possibleDeny, rule)
				}
			case rule.Decision == config.Ask:
				keep(&matches.ask, rule)
			default:
				keep(&matches.deny, rule)
			}
		}
		if !covered && matches.uncovered == nil {
			matches.uncovered = segment.words
		}
	}
	return matches
}

func startsWith(words, prefix []string) bool {
	return len(words) >= len(prefix) && slices.Equal(words[:len(prefix)], prefix)
}

func startingRules(rules []*config.CommandRule, words []string) []*config.CommandRule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule *config.CommandRule) bool { return !startsWith(words, rule.Prefix) })
}

func equal(word, want string) bool { return word == want }

func couldEqual(word, want string) bool {
	head, _, partial := strings.Cut(word, unknown)
	if !partial {
		return word == want
	}
	return strings.HasPrefix(want, head) && strings.HasSuffix(want, word[strings.LastIndex(word, unknown)+1:])
}

// resembles matches the program by its name alone, and passes over options
// between the words of the prefix. Which options take a value is known for git
// only, so elsewhere the word after any option may be one.
func resembles(words, prefix []string, same func(word, want string) bool) bool {
	name := programName(words[0])
	if !same(name, programName(prefix[0])) {
		return false
	}
	if name == unknown {
		return true // it may split into a whole command
	}
	args, wanted := words[1:], prefix[1:]
	if name == "git" && len(wanted) > 0 && !isOption(wanted[0]) {
		if _, args = gitGlobalOptions(args); len(args) == 0 || !same(args[0], wanted[0]) {
			return false
		}
	}
	for i, arg := range args {
		switch {
		case len(wanted) == 0, arg == unknown && same(arg, wanted[0]): // it may split into all the rest
			return true
		case same(arg, wanted[0]):
			wanted = wanted[1:]
		case isOption(arg), i > 0 && isOption(args[i-1]) && !strings.Contains(args[i-1], "="):
		default:
			return false
		}
	}
	return len(wanted) == 0
}
