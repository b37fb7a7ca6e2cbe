package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const formatVersion = 1

// A layer is the checked content of a file's top level, of a profile or of a project's entry.
type layer struct {
	changes []change
	// Only the top level has these. A project's name is its absolute path.
	profiles, projects []named[*layer]
	index              *entryIndex
	// written is the layer as its file has it, if it has a file.
	written node
}

// A change is one key with its value, ready to be merged.
type change struct {
	key    string
	source Source
	apply  func(*merger)
}

func readLayer(doc *document) (*layer, error) {
	top := &layer{index: &entryIndex{}, written: node{doc: doc, value: doc.root}}
	if doc.root == nil {
		return top, nil
	}
	return top, top.readGroup(top.written, true)
}

func (l *layer) readGroup(group node, isTop bool) error {
	members, err := group.members()
	if err != nil {
		return err
	}
	for _, m := range members {
		m.key = joinKey(group.key, m.name)
		if err := m.passOver(l.readMember(group.key, m, isTop)); err != nil {
			return err
		}
	}
	return nil
}

var structuralKeys = []string{"profiles", "projects", "version", "$schema"}

func (l *layer) readMember(group string, m member, isTop bool) (err error) {
	if strings.Contains(m.name, ".") {
		return unknownKey(group, m)
	}
	k := findKey(m.key)
	if !isTop && (k != nil && k.topLevelOnly || slices.Contains(structuralKeys, m.key)) {
		return errorAt(m.nameAt, "%q belongs at the top level, not in a profile or a project's entry", m.key)
	}
	switch {
	case k != nil:
		return l.add(k, m.node)
	case m.key == "profiles":
		l.profiles, err = mapOf(checkName, entryShape()).read(m.node)
	case m.key == "projects":
		l.projects, err = readProjects(m.node)
	case m.key == "$schema":
		_, err = m.text()
	case m.key == "version":
		if m.kind() != '0' || m.literal() != strconv.Itoa(formatVersion) {
			err = m.errorf("this egressbox reads format %d; write that number without quotes, or upgrade egressbox", formatVersion)
		}
	case isGroup(m.key):
		if m.key == "actions" {
			l.changes = append(l.changes, change{m.key, m.nameAt, func(into *merger) { into.gatesActions, into.sources["actions"] = true, into.source }})
		}
		if m.key == "network" && m.kind() != '{' {
			return m.wrongType("an object in { } (filtered, off and open go in isolation.network)")
		}
		err = l.readGroup(m.node, isTop)
	default:
		err = unknownKey(group, m)
	}
	return err
}

func (l *layer) add(k *key, n node) error {
	apply, err := k.read(n)
	if err == nil {
		l.changes = append(l.changes, change{k.name, n.source(), apply})
	}
	return err
}

func entryShape() shape[*layer] {
	return shape[*layer]{read: func(n node) (*layer, error) {
		if n.kind() != '{' {
			return nil, n.wrongType("an object in { }")
		}
		n.key = ""
		entry := &layer{written: n}
		return entry, entry.readGroup(n, false)
	}}
}

func readProjects(n node) ([]named[*layer], error) {
	checkName := func(name string) error {
		if root, _ := absolute(name, n.doc.home, ""); root == "" && checkWritten(name) == nil {
			return fmt.Errorf(`%.80q must be an absolute path, or start with "~/"`, name)
		}
		return checkWritten(name)
	}
	projects, err := mapOf(checkName, entryShape()).read(n)
	for i, project := range projects {
		projects[i].name, _ = absolute(project.name, n.doc.home, "")
	}
	return projects, err
}

func isGroup(name string) bool {
	prefix := name + "."
	return slices.ContainsFunc(keys(), func(k *key) bool { return strings.HasPrefix(k.name, prefix) })
}

func unknownKey(group string, m member) error {
	var siblings, leaves []string
	word := m.name[strings.LastIndexByte(m.name, '.')+1:]
	for _, k := range keys() {
		leaves = append(leaves, k.name[strings.LastIndexByte(k.name, '.')+1:])
		if rest, ok := strings.CutPrefix(k.name, joinKey(group, "")); ok {
			sibling, _, _ := strings.Cut(rest, ".")
			siblings = append(siblings, sibling)
		}
	}
	if siblings = slices.Compact(siblings); group == "" {
		siblings = append(siblings, structuralKeys...)
	}
	_, hasSibling := nearest(m.name, siblings)
	leaf, hasLeaf := nearest(word, leaves)
	if hasLeaf && (!hasSibling || leaf == word) {
		nested := strings.ReplaceAll(keys()[slices.Index(leaves, leaf)].name, ".", `": {"`)
		return errorAt(m.nameAt, `unknown key %.80q; did you mean "%s": ...%s?`, m.key, nested, strings.Repeat("}", strings.Count(nested, "{")))
	}
	return errorAt(m.nameAt, "unknown key %.80q; %s", m.key, advice(m.name, siblings))
}
