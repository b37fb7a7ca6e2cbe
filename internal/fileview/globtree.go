package fileview

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const maxGlobAlternatives = 1024 // bounds what nested {a,b} multiply to

const anyDepth = "**"

// A globNode is what stands between two slashes. Alternatives that start alike share their nodes.
type globNode struct {
	// name is a pattern if isWildcard, and else the very name.
	name               string
	isWildcard, isLast bool
	next               map[string]*globNode
	hasWildcardNext    bool
	// byEnds and endLengths spare a file's name the comparison with each of many alternatives.
	byEnds     map[nameEnds][]*globNode
	endLengths [][2]int
}

// nameEnds are how each name that matches a node starts and ends, in lower case.
type nameEnds struct{ start, end string }

// parseGlob returns the alternatives with a wildcard as a tree, and the others as paths.
func parseGlob(pattern string) (tree *globNode, plainPaths []string, _ error) {
	alternatives, err := expandBraces(pattern)
	tree = &globNode{}
	for _, alternative := range alternatives {
		// All that is in a folder is the folder, which a mount does hold.
		for alternative = path.Clean(alternative); path.Base(alternative) == anyDepth; {
			alternative = path.Dir(alternative)
		}
		if plain, hasWildcard := fsutil.GlobPrefix(alternative); !hasWildcard {
			plainPaths = append(plainPaths, plain)
			continue
		}
		node := tree
		for segment := range strings.SplitSeq(strings.TrimPrefix(alternative, "/"), "/") {
			node = node.add(segment)
		}
		node.isLast = true
	}
	return tree, plainPaths, err
}

func (n *globNode) add(segment string) *globNode {
	if n.next == nil {
		n.next, n.byEnds = map[string]*globNode{}, map[nameEnds][]*globNode{}
	} else if known := n.next[segment]; known != nil {
		return known
	}
	node := &globNode{}
	n.next[segment] = node
	node.name, node.isWildcard = fsutil.GlobPrefix(segment)
	ends := nameEnds{start: strings.ToLower(node.name)}
	if node.isWildcard {
		node.name, n.hasWildcardNext = segment, true
		ends.end = strings.ToLower(segment[strings.LastIndexAny(segment, fsutil.GlobSpecials)+1:])
	}
	if strings.ContainsFunc(segment, func(r rune) bool { return r > unicode.MaxASCII }) {
		ends = nameEnds{} // a file system may store such letters in another form
	}
	if segment != anyDepth {
		n.byEnds[ends] = append(n.byEnds[ends], node)
		if lengths := [2]int{len(ends.start), len(ends.end)}; !slices.Contains(n.endLengths, lengths) {
			n.endLengths = append(n.endLengths, lengths)
		}
	}
	return node
}

func (n *globNode) isAnyDepth() bool { return n.isWildcard && n.name == anyDepth }

func (n *globNode) needsListing() bool { return n.hasWildcardNext || n.isAnyDepth() }

// match calls step for the next nodes that a folder's entry may match. A plain name is
// passed as the glob spells it, so that the file system decides whether case matters.
func (n *globNode) match(entry string, step func(name string, node *globNode)) {
	lower := strings.ToLower(entry)
	for _, lengths := range n.endLengths {
		if lengths[0]+lengths[1] > len(lower) {
			continue
		}
		for _, node := range n.byEnds[nameEnds{lower[:lengths[0]], lower[len(lower)-lengths[1]:]}] {
			if !node.isWildcard {
				step(node.name, node)
			} else if doublestar.MatchUnvalidated(node.name, entry) {
				step(entry, node)
			}
		}
	}
}

// expandBraces spells out {a,b}, whose parts may hold slashes.
func expandBraces(pattern string) ([]string, error) {
	var done []string
	for pending := []string{pattern}; len(pending) > 0; {
		next := pending[0]
		pending = pending[1:]
		cuts := firstBraces(next)
		if cuts == nil {
			done = append(done, next)
		}
		for i := 1; i < len(cuts); i++ {
			pending = append(pending, next[:cuts[0]]+next[cuts[i-1]+1:cuts[i]]+next[cuts[len(cuts)-1]+1:])
		}
		if len(done)+len(pending) > maxGlobAlternatives {
			return nil, fmt.Errorf("the glob has more than %d alternatives; split it", maxGlobAlternatives)
		}
	}
	return done, nil
}

// firstBraces returns the positions of the first {, its commas and its }.
func firstBraces(pattern string) []int {
	var cuts []int
	depth, inClass := 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 0:
			if depth--; depth == 0 {
				return append(cuts, i)
			}
		}
	}
	return nil
}
