package importer

import (
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// A pathRule has a clean path that is absolute, or else relative to the project. A denial's may be a glob.
type pathRule struct {
	path string
	from entry
	// reopens says that in the other tool this grant wins over a denial of a folder above it.
	reopens bool
}

type fileDraft struct {
	read, write, denyRead, denyWrite []pathRule
	// protected is what the other tool keeps read-only in the project, unasked.
	protected []string
	// readOnly makes every write grant void, and withheld every grant.
	readOnly, withheld bool
}

const project = "."

// clean makes "folder/**" the folder, and expands home.
func (j *job) clean(text string) string {
	if text == "~" || strings.HasPrefix(text, "~/") {
		text = j.Home + text[1:]
	}
	text = path.Clean(text)
	for path.Base(text) == "**" {
		text = path.Dir(text)
	}
	return text
}

// spell is the way back, to a settings file.
func (j *job) spell(clean string) string {
	switch {
	case j.Home != "/" && within(clean, j.Home):
		return "~" + strings.TrimPrefix(clean, j.Home)
	case strings.ContainsAny(clean[:1], "~!$"):
		return "./" + clean
	}
	return clean
}

// within holds a relative path to lie in no absolute one, since the project may be anywhere.
func within(inner, outer string) bool {
	if outer == project {
		return !path.IsAbs(inner) && !escapes(inner)
	}
	return inner == outer || strings.HasPrefix(inner, strings.TrimSuffix(outer, "/")+"/")
}

func escapes(clean string) bool { return clean == ".." || strings.HasPrefix(clean, "../") }

func isGlob(text string) bool { return strings.ContainsAny(text, "*?[{") }

func (j *job) isWindowsPath(text string) bool {
	return j.system != "windows" && (strings.HasPrefix(text, `\\`) || strings.HasPrefix(text, `~\`) || len(text) > 2 && text[1] == ':' && strings.ContainsAny(text[2:3], `\/`))
}

func (j *job) grantedPath(e entry) (clean string, ok bool) {
	clean = j.clean(e.text)
	switch {
	case j.isWindowsPath(e.text):
		j.notef("%s: left out; it is a path on Windows", e)
	case strings.ContainsAny(clean, "*?"):
		j.notef("%s: left out; a grant takes no glob, and its folder would be more", e)
	case strings.HasPrefix(e.text, "$") || clean[0] == '~' || !accepts(j, "filesystem", "allowRead", []string{j.spell(clean)}):
		j.notef("%s: left out; write the path in full, or from ~/", e)
	case slices.Contains([]string{"/tmp", "/private/tmp", "/var/tmp"}, clean):
		j.notef("%s: left out; each sandbox has a temporary folder of its own", e)
	default:
		return clean, true
	}
	return "", false
}

func (d *draft) grant(list *[]pathRule, reopens bool, entries ...entry) {
	for _, e := range entries {
		if clean, ok := d.grantedPath(e); ok {
			*list = append(*list, pathRule{clean, e, reopens})
		}
	}
}

func (d *draft) grantProject() { d.files.write = append(d.files.write, pathRule{path: project}) }

func (d *draft) deny(list *[]pathRule, entries ...entry) {
	for _, e := range entries {
		text := e.text
		for _, home := range []string{"$HOME", "${HOME}"} {
			if within(text, home) {
				text = "~" + strings.TrimPrefix(text, home)
			}
		}
		switch {
		case d.isWindowsPath(text):
			d.notef("%s: left out; it is a path on Windows", e)
			continue
		case strings.HasPrefix(text, "!"):
			d.notef("%s: left out; a deny list has no exceptions", e)
			continue
		}
		exact := spanFolders(d.clean(text))
		if strings.IndexAny(text, "$~") == 0 && !path.IsAbs(exact) {
			d.notef("%s: it is not expanded, and so names a file in the project; write the path in full", e)
		}
		clean := d.deniableFolder(exact)
		if clean != exact {
			d.notef("%s: egressbox has no such pattern, so all of %q is denied", e, d.spell(clean))
		}
		*list = append(*list, pathRule{path: clean, from: e})
	}
}

// deniableFolder returns a pattern if a deny list takes it with the same meaning, and else a folder above it.
func (j *job) deniableFolder(pattern string) string {
	isUnfit := func(clean string) bool {
		return hasGluedStars(clean) || !accepts(j, "filesystem", "denyRead", []string{j.spell(clean)})
	}
	if !isUnfit(pattern) {
		return pattern
	}
	names := strings.SplitAfter(pattern, "/")
	folder := func(count int) string { return j.clean(strings.Join(names[:count], "")) }
	return folder(sort.Search(len(names), func(i int) bool { return isUnfit(folder(i + 1)) }))
}

// spanFolders rewrites **.pem, in which the stars cross folders elsewhere but not here.
func spanFolders(clean string) string {
	names := strings.Split(clean, "/")
	for i, name := range names {
		if name != "**" && strings.HasPrefix(name, "**") {
			names[i] = "**/*" + strings.TrimLeft(name, "*")
		}
	}
	return strings.Join(names, "/")
}

func hasGluedStars(clean string) bool {
	return slices.ContainsFunc(strings.Split(clean, "/"), func(name string) bool { return name != "**" && strings.Contains(name, "**") })
}

// holdsHome is true of the folders that a sandbox hides by itself, but for what is granted.
func (j *job) holdsHome(clean string) bool {
	if path.Base(clean) == "*" {
		clean = path.Dir(clean)
	}
	return within(j.Home, clean) || clean == "/home" || clean == "/Users"
}

// settleHome replaces a denial of home, which here would win over the project too, by the loss of what it covered.
func (d *draft) settleHome(denial pathRule) (isSettled bool) {
	f := &d.files
	isProject := func(grant pathRule) bool { return grant.path == project }
	if !slices.ContainsFunc(slices.Concat(f.read, f.write), isProject) {
		d.notef("%s: it wins over the project too, so only a project outside it can be run", denial.from)
		return false
	}
	folder := denial.path
	if path.Base(folder) == "*" {
		folder = path.Dir(folder)
	}
	reopened := slices.DeleteFunc(slices.Concat(f.read, f.write), func(grant pathRule) bool {
		return !grant.reopens || grant.path == folder || !within(grant.path, folder)
	})
	isCovered := func(grant pathRule) bool {
		if !within(grant.path, folder) && !within(folder, grant.path) && !escapes(grant.path) ||
			slices.ContainsFunc(reopened, func(open pathRule) bool { return within(grant.path, open.path) }) {
			return false
		}
		d.notef("%s: left out, because of %s", grant.from, denial.from)
		return true
	}
	f.read, f.write = slices.DeleteFunc(f.read, isCovered), slices.DeleteFunc(f.write, isCovered)
	d.notef("%s: left out; %s", denial.from, alwaysShown)
	return true
}

func (d *draft) finishFiles() {
	f, out := &d.files, &d.Filesystem
	for _, denial := range f.denyRead {
		if denial.path == project {
			d.failf("%s would hide the project itself, which no sandbox can do; narrow it, and import again", denial.from)
		} else if !d.holdsHome(denial.path) || !d.settleHome(denial) {
			addOnce(&out.DenyRead, d.spell(denial.path))
		}
	}
	for _, denial := range f.denyWrite {
		addOnce(&out.DenyWrite, d.spell(denial.path))
	}
	if f.withheld {
		f.read, f.write, out.AllowDevices = nil, nil, nil
	}
	for _, grant := range f.read {
		if !within(grant.path, project) && !d.isOverruled(grant, out.DenyRead) {
			addOnce(&out.AllowRead, d.spell(grant.path))
		}
	}
	d.finishWrites()
	isRealGlob := func(text string) bool {
		_, hasWildcard := fsutil.GlobPrefix(text)
		return hasWildcard || strings.Contains(text, "{")
	}
	if slices.ContainsFunc(slices.Concat(out.DenyRead, out.DenyWrite), isRealGlob) {
		out.GlobsMatchExistingOnly = true
		d.notef("on Linux a denial's glob covers only the files that exist when a run starts; globsMatchExistingOnly accepts that")
	}
}

func (d *draft) isOverruled(grant pathRule, denials []string) bool {
	i := slices.IndexFunc(denials, func(denial string) bool { return within(grant.path, d.clean(denial)) })
	if i >= 0 && grant.from.key != "" {
		d.notef("%s: left out; the denial of %q covers it, and a denial wins", grant.from, denials[i])
	}
	return i >= 0
}

func (d *draft) finishWrites() {
	f, out := &d.files, &d.Filesystem
	denials := slices.Concat(out.DenyRead, out.DenyWrite)
	f.write = slices.DeleteFunc(f.write, func(grant pathRule) bool {
		if f.readOnly && grant.from.key != "" {
			d.notef("%s: left out; these settings are read-only", grant.from)
		}
		return f.readOnly || d.isOverruled(grant, denials)
	})
	writesProject := slices.ContainsFunc(f.write, func(grant pathRule) bool { return grant.path == project || grant.path == "/" })
	for _, grant := range f.write {
		switch {
		case !within(grant.path, project):
			addOnce(&out.AllowWrite, d.spell(grant.path))
		case !writesProject:
			d.notef("%s: left out; settings open a project whole or not at all, but --sandbox read-only --write PATH opens a part for one run", grant.from)
		}
	}
	switch {
	case writesProject:
		d.Isolation.Protected = f.protected
	case len(out.AllowWrite) == 0:
		d.Isolation.Mode = config.ReadOnly
	default:
		// Read-only mode would close the other grants too.
		addOnce(&out.DenyWrite, project)
		d.notef(`the file does not grant writes to the working folder, so denyWrite has "."; take that out to let a command write its project`)
	}
}
