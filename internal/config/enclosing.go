package config

import (
	"iter"
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A sandbox can run `git init` in a subfolder, which is then the project of later
// runs there. So the settings of the earlier project go on tightening those runs.

// foldersAround yields those above a project that could have been one.
func (r *Request) foldersAround(project string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for folder := filepath.Dir(project); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			if fsutil.Within(r.Dirs.Home, folder) || !yield(folder) {
				return
			}
		}
	}
}

func (r *Request) readEnclosing() (files []*file, _ error) {
	for folder := range r.foldersAround(r.Project) {
		if _, err := os.Lstat(filepath.Join(folder, ".egressbox")); err != nil || !r.Trust.Covers(folder) {
			continue
		}
		outer := *r
		outer.Project = folder
		read, err := outer.readRepository()
		if err != nil {
			return nil, err
		}
		files = append(files, read)
	}
	return files, nil
}

// enclosingEntries returns a file's entries for the earlier projects, each with its paths relative to its own.
func (r *Request) enclosingEntries(top *layer, project string) (entries []*layer) {
	for folder := range r.foldersAround(project) {
		if len(top.projects) == 0 || !r.Trust.Covers(folder) {
			break
		}
		for _, entry := range top.entriesOf(folder) {
			written, doc := entry.Value.written, *entry.Value.written.doc
			doc.project, written.doc = folder, &doc
			rebased, _ := entryShape().read(written) // it has been checked
			entries = append(entries, rebased)
		}
	}
	return entries
}
