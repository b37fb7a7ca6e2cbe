package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
)

// An Editor changes the user's settings file. Each change is locked, atomic and
// durable, keeps the rest of the file byte for byte, and reports whether it
// changed anything. A file with a fault in it is left alone.
//
// A project argument is the project's absolute path, or "" for the top level.
type Editor struct {
	Dirs dirs.Dirs
	// File is the user's own file if empty. See [Request.UserFile].
	File string
}

// A SavedRule is a network rule in the user's file.
type SavedRule struct {
	// Decision is Allow or Deny.
	Decision Choice `json:"decision"`
	Rule     string `json:"rule"`
	// At most one of Project and Profile is set.
	Project string `json:"project,omitempty"`
	Profile string `json:"profile,omitempty"`
	Source  Source `json:"source"`
}

var ruleLists = []struct {
	decision Choice
	name     string
}{{Allow, "allowedDomains"}, {Deny, "deniedDomains"}}

// Allow adds an allow rule. A deny rule for the same host stays, and wins.
func (e Editor) Allow(rule policy.Rule, project string) (changed bool, err error) {
	if _, err := policy.ParseAllowRule(rule.String()); err != nil {
		return false, err
	}
	return e.addRule("allowedDomains", rule, project)
}

// AllowInProfile adds an allow rule to a profile, which it makes if another file defines it.
func (e Editor) AllowInProfile(rule policy.Rule, profile string) (changed bool, err error) {
	if _, err := policy.ParseAllowRule(rule.String()); err != nil {
		return false, err
	}
	return e.update("", func(doc *document) []byte {
		path := []string{"profiles", profile, "network", "allowedDomains"}
		if slices.Contains(rulesIn(doc.find(nil, path...)), rule.String()) {
			return doc.text
		}
		return doc.put(fragment{path, true, string(hujson.String(rule.String()))})
	})
}

// Deny adds a deny rule.
func (e Editor) Deny(rule policy.Rule, project string) (changed bool, err error) {
	if _, err := policy.ParseDenyRule(rule.String()); err != nil {
		return false, err
	}
	return e.addRule("deniedDomains", rule, project)
}

func (e Editor) addRule(list string, rule policy.Rule, project string) (bool, error) {
	return e.update(project, func(doc *document) []byte {
		for _, entry := range doc.entriesFor(project) {
			if slices.Contains(rulesIn(doc.find(entry, "network", list)), rule.String()) {
				return doc.text
			}
		}
		return doc.put(fragment{doc.pathTo(project, "network", list), true, string(hujson.String(rule.String()))})
	})
}

// Forget removes a rule, however it is spelt, from the allow list and the deny list.
func (e Editor) Forget(rule policy.Rule, project string) (changed bool, err error) {
	return e.ForgetFrom(rule, project, Allow, Deny)
}

// ForgetFrom is Forget for the lists of the given decisions alone.
func (e Editor) ForgetFrom(rule policy.Rule, project string, decisions ...Choice) (changed bool, err error) {
	return e.update(project, func(doc *document) []byte {
		var cuts []span
		for _, entry := range doc.entriesFor(project) {
			for _, list := range ruleLists {
				if array := doc.find(entry, "network", list.name); array != nil && slices.Contains(decisions, list.decision) {
					rules := rulesIn(array)
					cuts = append(cuts, doc.without(array, func(i int) bool { return rules[i] == rule.String() })...)
				}
			}
		}
		return doc.cut(cuts)
	})
}

// SetMode saves a mode, given as [ParseMode] takes it.
func (e Editor) SetMode(mode Mode, project string) (changed bool, err error) {
	if mode, err = ParseMode(string(mode)); err != nil {
		return false, err
	}
	return e.update(project, func(doc *document) []byte {
		return doc.put(fragment{doc.pathTo(project, "isolation", "mode"), false, string(hujson.String(string(mode)))})
	})
}

// ParseMode reads a mode as a person typed it.
func ParseMode(text string) (Mode, error) {
	return modeShape().read(node{doc: &document{name: "mode"}, value: &hujson.Value{Value: hujson.String(text)}})
}

// Rules lists the rules of the top level, then of the projects and the profiles.
func (e Editor) Rules() ([]SavedRule, error) {
	content, _, err := readRegular(e.path(), maxFileSize)
	if err != nil {
		return nil, err
	}
	doc, err := e.parse(content)
	if err != nil {
		return nil, err
	}
	saved := []SavedRule{}
	collect := func(rule SavedRule, entry ...string) {
		for _, list := range ruleLists {
			array := doc.find(entry, "network", list.name)
			for i, text := range rulesIn(array) {
				rule.Decision, rule.Rule = list.decision, text
				rule.Source = doc.sourceAt(array.Value.(*hujson.Array).Elements[i].StartOffset)
				saved = append(saved, rule)
			}
		}
	}
	collect(SavedRule{})
	for _, name := range namesIn(doc.find(nil, "projects")) {
		project, _ := absolute(name, doc.home, "")
		collect(SavedRule{Project: project}, "projects", name)
	}
	for _, name := range namesIn(doc.find(nil, "profiles")) {
		collect(SavedRule{Profile: name}, "profiles", name)
	}
	return saved, nil
}

func (e Editor) path() string { return cmp.Or(e.File, e.Dirs.SettingsFile()) }

// parse also checks every key.
func (e Editor) parse(content []byte) (*document, error) {
	doc, err := parseDocument(e.path(), content, folders{home: e.Dirs.Home, own: filepath.Dir(e.path())})
	if err == nil {
		_, err = readLayer(doc)
	}
	return doc, err
}

func (e Editor) update(project string, edit func(*document) []byte) (changed bool, err error) {
	if project != "" && (!filepath.IsAbs(project) || !utf8.ValidString(project)) {
		return false, fmt.Errorf("the project %q cannot have an entry: its path must be absolute, and valid UTF-8", project)
	}
	if changed, err = e.updateLocked(edit); err != nil {
		return false, fmt.Errorf("nothing was saved in %s: %w", printable.Line(e.path()), err)
	}
	return changed, nil
}

func (e Editor) updateLocked(edit func(*document) []byte) (bool, error) {
	way := hosttrust.Resolve(e.path())
	if !way.Exists() {
		// No folder is made for an edit that changes nothing, nor behind a broken link.
		if content, err := e.edited(way, edit); content == nil {
			return false, err
		}
		if err := os.MkdirAll(filepath.Dir(way.Path), 0o700); err != nil {
			return false, err
		}
	}
	lock, way, err := lockFile(e.path())
	if err != nil {
		return false, err
	}
	defer lock.Close()
	content, err := e.edited(way, edit)
	if content == nil {
		return false, err
	}
	return true, fsutil.WriteAtomic(way.Path, content, 0o600)
}

// edited returns the file's new content, or nil if there is nothing to save.
func (e Editor) edited(way hosttrust.Resolved, edit func(*document) []byte) ([]byte, error) {
	if _, err := os.Readlink(e.path()); (err == nil || way.Exists()) && !way.IsFile() {
		return nil, errors.New("it is neither a regular file nor a link to one; mend or remove it")
	} else if way.Exists() && way.Info.Mode()&0o200 == 0 {
		return nil, errors.New("the file is read-only; make it writable, or edit it where it comes from")
	}
	content, _, err := readRegular(way.Path, maxFileSize)
	if err != nil {
		return nil, err
	}
	doc, err := e.parse(content)
	if err == nil && doc.root == nil {
		doc, err = e.parse(doc.withEmptySettings())
	}
	if err != nil {
		return nil, err
	}
	text := edit(doc)
	if bytes.Equal(text, doc.text) {
		return nil, nil
	}
	if content, err = encodingOf(content).NewEncoder().Bytes(text); err != nil {
		return nil, err
	}
	if len(content) > maxFileSize {
		return nil, tooLarge(e.path(), maxFileSize)
	}
	if _, err := e.parse(content); err != nil {
		return nil, err
	}
	return content, nil
}

// encodingOf returns what writes the same byte order mark that content has.
func encodingOf(content []byte) encoding.Encoding {
	switch start := string(content[:min(3, len(content))]); {
	case strings.HasPrefix(start, "\xff\xfe"):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case strings.HasPrefix(start, "\xfe\xff"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case start == "\xef\xbb\xbf":
		return unicode.UTF8BOM
	}
	return encoding.Nop
}
