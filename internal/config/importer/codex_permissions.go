package importer

import (
	"path"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// readCodexPermissions reads one of the profiles under [permissions].
func readCodexPermissions(d *draft, top value, name string) {
	profile, base := extendedProfile(top.get("permissions"), name)
	var roots []entry
	listed := profile.get("workspace_roots")
	for _, root := range listed.names() {
		if listed.get(root).isTrue() {
			roots = append(roots, entry{listed.key, root})
		}
	}
	if base == ":workspace" {
		d.grantProject()
		for _, root := range roots {
			d.grantCodexRoot(root)
		}
	}
	files := profile.get("filesystem")
	var readOnly []entry
	for _, place := range files.names() {
		if place == "glob_scan_max_depth" {
			continue
		}
		scoped := files.get(place)
		if !scoped.isObject() {
			scoped = scoped.child(scoped.key, map[string]any{".": scoped.raw})
		}
		for _, below := range scoped.names() {
			access := scoped.get(below).oneOf("read", "write", "deny", "none")
			for _, folder := range d.codexFolders(entry{files.key, place}, access, roots) {
				e := entry{files.key, folder + strings.TrimSuffix("/"+below, "/.")}
				switch access {
				case "write":
					d.grantCodexWrite(e)
				case "read":
					readOnly = append(readOnly, e)
				default:
					d.deny(&d.files.denyRead, e)
				}
			}
		}
	}
	for _, e := range readOnly {
		d.readCodexReadOnly(e)
	}
	network := profile.get("network")
	readCodexNetwork(d, network.get("enabled").isTrue(), codexProxy(top), network)
	profile.skip("extends")
	d.distrustRest(profile, toAll)
}

// extendedProfile merges a profile with those that it extends, and names the built-in one beneath them.
func extendedProfile(profiles value, name string) (merged value, base string) {
	merged = profiles.child(profiles.key+"."+name, nil)
	for depth := 0; name != "" && name != ":workspace" && name != ":read-only"; depth++ {
		parent := profiles.get(name)
		if parent.raw == nil || depth > maxDepth {
			profiles.failf("the permissions profile %.80q is not in this file, or extends itself; put it there, and import again", name)
			return merged, ""
		}
		merged, name = merged.child(merged.key, overlay(parent.raw, merged.raw)), parent.get("extends").text()
	}
	return merged, name
}

// codexFolders returns what a key of a profile's "filesystem" stands for.
func (d *draft) codexFolders(place entry, access string, roots []entry) (folders []string) {
	switch place.text {
	case ":workspace_roots", ":project_roots":
		folders = []string{project}
		for _, root := range roots {
			folders = append(folders, root.text)
		}
	case ":minimal", ":tmpdir", ":slash_tmp":
		// A sandbox shows the first, and has its own of the others.
	case ":root":
		if access == "read" || access == "write" {
			d.notef("%s: left out; a sandbox hides home, so grant the folders that you need", place)
		}
	default:
		if strings.HasPrefix(place.text, ":") || place.text == "" {
			d.withhold(toFiles, place.String(), "egressbox does not know that place")
			return nil
		}
		folders = []string{place.text}
	}
	return folders
}

// readCodexReadOnly adds a "read" entry, which also takes writing away from a wider grant.
func (d *draft) readCodexReadOnly(e entry) {
	clean := d.clean(e.text)
	if !within(clean, project) || clean == project {
		d.grant(&d.files.read, true, e)
	}
	literal, _ := fsutil.GlobPrefix(clean)
	isAround := func(grant pathRule) bool { return grant.path != clean && within(grant.path, clean) }
	isInside := func(grant pathRule) bool { return within(path.Clean(literal), grant.path) }
	// The project may lie anywhere, so only a folder that a narrower grant opens again goes without a denial.
	if slices.ContainsFunc(d.files.write, isInside) || clean != project && !d.holdsHome(clean) && !slices.ContainsFunc(d.files.write, isAround) {
		d.deny(&d.files.denyWrite, e)
	}
}
