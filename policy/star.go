package policy

import (
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"strings"
)

// A star is a name taken apart at its inner star, which stands for any characters of one label.
type star struct {
	before, after string // the rest of that label
	domain        string // the labels that follow it
}

func starIn(name string) (s star, found bool) {
	head, tail, found := strings.Cut(name, "*")
	s.before = head[strings.LastIndexByte(head, '.')+1:]
	s.after, s.domain, _ = strings.Cut(tail, ".")
	return s, found
}

// parseStarred reads an ASCII name that has a star, and no longer has its leading "*.".
func parseStarred(kind ruleKind, name string) (pattern, error) {
	if strings.Count(name, "*") > 1 {
		return pattern{}, errors.New(`a name has at most one star, besides a leading "*."; write a rule for each form`)
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if endsInNumber(name) || strings.Trim(name, "0123456789.*") == "" || strings.Contains(name, ":") {
		return pattern{}, errWildcardAddress
	}
	if err := checkName(strings.Replace(name, "*", "x", 1)); err != nil {
		return pattern{}, err
	}
	s, _ := starIn(name)
	if isSuffix, icann := isPublicSuffix(s.domain); !strings.Contains(s.domain, ".") || isSuffix && icann {
		return pattern{}, fmt.Errorf("%q could match the domains of other owners; a star stands only below a registrable domain", name)
	}
	return pattern{kind: kind, name: name}, nil
}

// labelCovers reports whether all that other matches fits label. Either may hold a star.
func labelCovers(label, other string) bool {
	before, after, hasStar := strings.Cut(label, "*")
	if !hasStar {
		return label == other
	}
	rest, ok := strings.CutPrefix(other, before)
	return ok && strings.HasSuffix(rest, after)
}

func labelsOverlap(a, b string) bool {
	beforeA, afterA, starA := strings.Cut(a, "*")
	beforeB, afterB, starB := strings.Cut(b, "*")
	if !starA || !starB {
		return labelCovers(a, b) || labelCovers(b, a)
	}
	return (strings.HasPrefix(beforeA, beforeB) || strings.HasPrefix(beforeB, beforeA)) &&
		(strings.HasSuffix(afterA, afterB) || strings.HasSuffix(afterB, afterA))
}

// alignLabels pairs the labels of two names from the right, and returns what is left of the longer.
func alignLabels(a, b string, agree func(a, b string) bool) (restA, restB string, agreed bool) {
	for a != "" && b != "" {
		dotA, dotB := strings.LastIndexByte(a, '.'), strings.LastIndexByte(b, '.')
		if !agree(a[dotA+1:], b[dotB+1:]) {
			return "", "", false
		}
		a, b = a[:max(dotA, 0)], b[:max(dotB, 0)]
	}
	return a, b, true
}

// A starIndex knows where rules have stars, so that a name leads to those that fit it without a search.
type starIndex struct {
	before map[string]lengthSet // by domain
	after  map[star]lengthSet   // by domain and before
}

// A lengthSet has a bit for each length that a part of a label can have.
type lengthSet uint64

func (s lengthSet) upTo(most int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; s != 0; s &= s - 1 {
			if length := bits.TrailingZeros64(uint64(s)); length > most || !yield(length) {
				return
			}
		}
	}
}

func (x *starIndex) add(name string) {
	s, found := starIn(name)
	if !found {
		return
	}
	if x.before == nil {
		x.before, x.after = map[string]lengthSet{}, map[star]lengthSet{}
	}
	x.before[s.domain] |= 1 << len(s.before)
	x.after[star{before: s.before, domain: s.domain}] |= 1 << len(s.after)
}

// A starredName is a host's name with a part of one label replaced by a star.
type starredName struct {
	name  string
	label int // where that label starts
}

// spellings returns the ways to star name that some rule might use.
func (x starIndex) spellings(name string) (found []starredName) {
	for start := 0; x.before != nil && start < len(name); {
		label, domain, _ := strings.Cut(name[start:], ".")
		for before := range x.before[domain].upTo(len(label)) {
			for after := range x.after[star{before: label[:before], domain: domain}].upTo(len(label) - before) {
				found = append(found, starredName{name[:start+before] + "*" + name[start+len(label)-after:], start})
			}
		}
		start += len(label) + 1
	}
	return found
}
