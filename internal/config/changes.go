package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
)

// keyValues has a text for each key, which differs whenever its value does. It holds secrets.
type keyValues map[string]string

// compare returns the keys that an edit has changed, and apart from them those that it has put back.
func (atLaunch keyValues) compare(before, now keyValues) (changed, restored []string) {
	for _, name := range sortedKeys(now) {
		switch now[name] {
		case before[name]:
		case atLaunch[name]:
			restored = append(restored, name)
		default:
			changed = append(changed, name)
		}
	}
	return changed, restored
}

// describe names keys, and never a value. consequence ends the sentence about the change.
func (atLaunch keyValues) describe(before, now keyValues, file, consequence string) (notices []string) {
	changed, restored := atLaunch.compare(before, now)
	if len(changed) > 0 {
		notices = append(notices, printable.Line(fmt.Sprintf("%s: the change to %s %s", file, strings.Join(changed, ", "), consequence)))
	}
	if len(restored) > 0 {
		notices = append(notices, printable.Line(fmt.Sprintf("%s: the change to %s is undone", file, strings.Join(restored, ", "))))
	}
	return notices
}

// Unfollowed returns the notices for an edit that led from before to now, in a run that
// started with s. A command that is not confined follows no key at all.
func (s *Settings) Unfollowed(before, now *Settings, isConfined bool) []string {
	consequence := "waits for the next run"
	if !isConfined {
		consequence = "does not reach this command, which runs with no sandbox"
	}
	return s.fixedValues(isConfined).describe(before.fixedValues(isConfined), now.fixedValues(isConfined), editedFiles(before.inputs, now.inputs), consequence)
}

// fixedValues returns the values that a run cannot change. What a preset adds to such a key counts as "presets".
func (s *Settings) fixedValues(isConfined bool) keyValues {
	values, ofPresets := keyValues{}, pathTexts(s.Filesystem.Caches)
	for _, k := range keys() {
		if k.isFollowed && isConfined || k.topLevelOnly {
			continue
		}
		setting := k.show(s)
		var items []string
		for _, item := range setting.Items {
			if item.Source.IsPreset() {
				ofPresets = append(ofPresets, k.name+" "+item.Value)
			} else {
				items = append(items, item.Value)
			}
		}
		values[k.name] = fmt.Sprintf("%v %s %q", setting.Value, asSet(items), setting.withheld)
	}
	values["presets"] += asSet(ofPresets)
	return values
}

func pathTexts(paths []Path) (texts []string) {
	for _, path := range paths {
		texts = append(texts, path.Path)
	}
	return texts
}

func asSet(items []string) string {
	slices.Sort(items)
	return fmt.Sprintf("%q", slices.Compact(items))
}

func editedFiles(before, now *inputs) string {
	var paths []string
	if before.admin.state != now.admin.state {
		paths = append(paths, now.admin.path)
	}
	if before.user.state != now.user.state {
		paths = append(paths, now.user.path)
	}
	return cmp.Or(strings.Join(paths, " or "), now.user.path)
}

// writtenValues returns each key as a file spells it, without space and comments.
func (f *file) writtenValues() keyValues {
	names := []string{"profiles", "projects"}
	for _, k := range keys() {
		names = append(names, k.name)
	}
	values := keyValues{}
	for _, name := range names {
		values[name] = ""
		if f.written.value == nil {
			continue
		}
		if found := f.written.doc.find(nil, strings.Split(name, ".")...); found != nil {
			bare := found.Clone()
			bare.Minimize()
			values[name] = bare.String()
		}
	}
	return values
}
