package policy

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// An index finds rules with a map look-up for each label or prefix length, so
// its cost does not depend on how many rules it holds.
type index struct {
	byPattern map[pattern]portMap
	// prefixLengths holds the lengths in use, longest first.
	prefixLengths []int
	stars         starIndex
}

// A portMap holds disjoint port ranges in order, each with a rule that covers it.
type portMap []portEntry

type portEntry struct {
	portRange
	rule *indexedRule
}

type indexedRule struct{ text, source string }

func (r *indexedRule) verdict(decision Decision, reason Reason) Verdict {
	return Verdict{Decision: decision, Reason: reason, Rule: r.text, Source: r.source}
}

func newIndex(rules []Rule) index {
	built := index{byPattern: make(map[pattern]portMap, len(rules))}
	for _, rule := range rules {
		if rule.pattern.kind == matchNothing {
			continue
		}
		entry := portEntry{rule.ports, &indexedRule{rule.String(), rule.Source}}
		built.byPattern[rule.pattern] = append(built.byPattern[rule.pattern], entry)
		built.stars.add(rule.pattern.name)
		if bits := rule.pattern.prefix.Bits(); bits >= 0 && !slices.Contains(built.prefixLengths, bits) {
			built.prefixLengths = append(built.prefixLengths, bits)
		}
	}
	for key, entries := range built.byPattern {
		if len(entries) > 1 {
			built.byPattern[key] = entries.disjoint()
		}
	}
	slices.SortFunc(built.prefixLengths, func(a, b int) int { return b - a })
	return built
}

func (m portMap) disjoint() portMap {
	slices.SortStableFunc(m, func(a, b portEntry) int { return cmp.Compare(a.first, b.first) })
	kept := m[:1]
	for _, entry := range m[1:] {
		if reached := kept[len(kept)-1].last; entry.last > reached {
			entry.first = max(entry.first, reached+1)
			kept = append(kept, entry)
		}
	}
	return kept
}

// from returns the first entry that holds port or lies above it.
func (m portMap) from(port uint16) (portEntry, bool) {
	i, _ := slices.BinarySearchFunc(m, port, func(e portEntry, port uint16) int { return cmp.Compare(e.last, port) })
	if i == len(m) {
		return portEntry{}, false
	}
	return m[i], true
}

// A query selects the patterns that apply to a host, the narrowest first.
type query struct {
	name  string
	addrs [2]netip.Addr
	// minBits leaves out ranges that are wider than this.
	minBits int
}

func (x index) candidates(q query) iter.Seq[pattern] {
	return func(yield func(pattern) bool) {
		starred := x.stars.spellings(q.name)
		for kind, name := matchName, q.name; name != ""; kind = matchSubdomains {
			if !yield(pattern{kind: kind, name: name}) {
				return
			}
			for _, each := range starred {
				if start := len(q.name) - len(name); start <= each.label && !yield(pattern{kind: kind, name: each.name[start:]}) {
					return
				}
			}
			_, name, _ = strings.Cut(name, ".")
		}
		for _, bits := range x.prefixLengths {
			for _, addr := range q.addrs {
				if !addr.IsValid() || bits < q.minBits || bits > addr.BitLen() {
					continue
				}
				if !yield(pattern{kind: matchRange, prefix: netip.PrefixFrom(addr, bits).Masked()}) {
					return
				}
			}
		}
		yield(pattern{kind: matchEverything})
	}
}

// from returns the matching entry that holds port, or else the nearest above it.
func (x index) from(q query, port uint16) (nearest portEntry, found bool) {
	if len(x.byPattern) == 0 {
		return portEntry{}, false
	}
	for key := range x.candidates(q) {
		entry, ok := x.byPattern[key].from(port)
		if ok && entry.first <= port {
			return entry, true
		}
		if ok && (!found || entry.first < nearest.first) {
			nearest, found = entry, true
		}
	}
	return nearest, found
}

// at returns the matching entry that holds port.
func (x index) at(q query, port uint16) (portEntry, bool) {
	entry, ok := x.from(q, port)
	return entry, ok && entry.first <= port
}

// throughout returns a matching entry if every one of the ports has one.
func (x index) throughout(q query, ports portRange) (portEntry, bool) {
	entry, ok := x.at(q, ports.first)
	for ok && entry.last < ports.last {
		entry, ok = x.at(q, entry.last+1)
	}
	return entry, ok
}
