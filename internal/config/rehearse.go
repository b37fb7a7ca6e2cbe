package config

import (
	"fmt"
	"slices"
)

// Each rehearsal merges the whole file again, and may walk a project.
const maxRehearsals = 100

// A Rehearsal returns what would keep a run in a project from starting.
type Rehearsal func(project string, settings *Settings) (warnings []string, faults Faults)

// rehearseEntries tries each profile and project's entry that sets more than a running sandbox could follow.
func (c *checker) rehearseEntries(in *inputs, rehearse Rehearsal) {
	matters := func(each change) bool {
		k := findKey(each.key)
		return k == nil || !k.isFollowed || k.name == "presets"
	}
	var chosen []selection
	for _, l := range in.trustedLayers() {
		for _, entry := range l.profiles {
			if slices.ContainsFunc(entry.Value.changes, matters) {
				chosen = append(chosen, selection{in.request.Project, Sourced[string]{Value: entry.name}})
			}
		}
		for _, entry := range l.projects {
			if slices.ContainsFunc(entry.Value.changes, matters) {
				chosen = append(chosen, selection{project: entry.name})
			}
		}
	}
	if len(chosen) > maxRehearsals {
		c.warnf("only the first %d profiles and projects' entries were held against the disk; check another with --profile or --directory", maxRehearsals)
	}
	for _, each := range chosen[:min(len(chosen), maxRehearsals)] {
		// A fault in merging has been listed.
		if settings, err := in.movedTo(each.project).resolve(each); err == nil {
			where := "in " + each.project
			if each.profile.Value != "" {
				where = fmt.Sprintf("with the profile %q", each.profile.Value)
			}
			c.rehearse(rehearse, each.project, settings, where)
		}
	}
}

// movedTo returns the files alone, with their paths relative to a project.
func (in *inputs) movedTo(project string) *inputs {
	moved := *in
	moved.variables, moved.flags, moved.request.Flags = &layer{}, &layer{}, Flags{}
	if project == in.request.Project {
		return &moved
	}
	moved.request.Project, moved.request.WorkDir = project, project
	moved.repository, moved.enclosing = absentFile(""), nil
	for _, place := range []**file{&moved.admin, &moved.user} {
		if copied := **place; copied.written.doc != nil {
			doc := *copied.written.doc
			doc.project = project
			copied.layer, _ = readLayer(&doc) // the document lists its own faults
			*place = &copied
		}
	}
	return &moved
}

// rehearse says where a fault shows only if it has not shown before.
func (c *checker) rehearse(rehearse Rehearsal, project string, settings *Settings, where string) {
	warnings, faults := rehearse(project, settings)
	for _, warning := range warnings {
		c.warnf("%s", warning)
	}
	for _, fault := range faults {
		if c.rehearsed[fault.Error()] {
			continue
		}
		if c.rehearsed[fault.Error()] = true; where != "" {
			fault = fmt.Errorf("%s: %w", where, fault)
		}
		_ = c.faults.passOver(fault) // a full list says that there are more
	}
}
