package cachestore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// firstReleaseCaches are the last names of the caches in a store that has no record. Any other folder there is data.
const firstReleaseCaches = ".cache Caches .npm store berry pkg registry git repository wrapper .gradle"

// A Store is what one project keeps for one kind of run.
type Store struct {
	// ID is the name of its folder.
	ID string `json:"id"`
	// Project is empty if no record of it is left.
	Project string `json:"project"`
	// IsGone says that nothing is at the project's path.
	IsGone bool `json:"projectGone"`
	// IsConfined marks the store of read-only and overlay runs.
	IsConfined bool `json:"confined"`
	// IsSetAside marks that of another project, which was at the same path.
	IsSetAside bool      `json:"setAside"`
	IsInUse    bool      `json:"inUse"`
	LastUsed   time.Time `json:"lastUsed"`
	Size       int64     `json:"size"`
	// Parts leave out the empty folders. The largest is first.
	Parts []Part `json:"folders"`

	path string
}

// A Part is a kept folder.
type Part struct {
	// Path is only the last name, in a store that has no record.
	Path string `json:"path"`
	Size int64  `json:"size"`
	// IsPartial says that some of it could not be measured.
	IsPartial bool `json:"sizeIsPartial"`
	// DataPaths are the paths in it that no tool would fetch again.
	DataPaths []string `json:"data"`
}

// first returns the path of the project's first store, after which its records are named.
func (s Store) first() string { return filepath.Join(filepath.Dir(s.path), digestOf(s.ID)) }

// digestOf returns "" for a name that is not ours.
func digestOf(name string) string {
	size := len(hosttrust.Digest(""))
	if len(name) < size || strings.Trim(name[:size], "0123456789abcdef") != "" {
		return ""
	}
	return name[:size]
}

// List returns the stores by project. It changes nothing.
func List(d dirs.Dirs) ([]Store, error) {
	folder := filepath.Join(d.Cache, Folder)
	entries, err := os.ReadDir(folder)
	if err != nil && !fsutil.IsAbsent(err) {
		return nil, fmt.Errorf("cannot list the kept folders: %w", err)
	}
	stores, mounted := []Store{}, mountedDigests()
	for _, entry := range entries {
		if digestOf(entry.Name()) == "" || !entry.IsDir() {
			continue
		}
		s := Store{ID: entry.Name(), path: filepath.Join(folder, entry.Name())}
		s.IsConfined, s.IsSetAside = strings.Contains(s.ID, ConfinedSuffix), strings.Contains(s.ID, ".")
		s.IsInUse = mounted[digestOf(s.ID)] || isLocked(s.first())
		s.describe(true)
		if s.Project == "" {
			// Even the first release noted each project that a run could write, under the same digest.
			s.Project = hosttrust.NewRecord(d.State, d.Cache).PathOf(digestOf(s.ID))
		}
		if s.Project != "" {
			_, err := os.Lstat(s.Project)
			s.IsGone = fsutil.IsAbsent(err)
		}
		stores = append(stores, s)
	}
	slices.SortStableFunc(stores, func(a, b Store) int { return cmp.Compare(a.Project, b.Project) })
	return stores, nil
}

// describe reads the record and the store's top level.
func (s *Store) describe(measures bool) {
	recorded := readUse(s.first())
	if len(recorded) > 0 {
		s.Project = recorded[0].Project
	}
	if info, err := os.Stat(s.first() + useSuffix); err == nil && len(recorded) > 0 && !s.IsSetAside {
		s.LastUsed = info.ModTime()
	}
	s.Parts = []Part{}
	entries, err := os.ReadDir(s.path)
	if err != nil && !fsutil.IsAbsent(err) {
		s.Parts = append(s.Parts, Part{Path: s.path, IsPartial: true, DataPaths: []string{s.path}})
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		// The first release leaves no record, but sets the mode of each folder that it uses.
		if used := fsutil.ChangedAt(info); used.After(s.LastUsed) {
			s.LastUsed = used
		}
		path := filepath.Join(s.path, entry.Name())
		if !entry.IsDir() {
			s.Size += info.Size()
		} else if !isEmpty(path) {
			part := partOf(entry.Name(), recorded)
			if measures {
				part.measure(path)
			}
			s.Size, s.Parts = s.Size+part.Size, append(s.Parts, part)
		}
	}
	slices.SortStableFunc(s.Parts, func(a, b Part) int { return cmp.Compare(b.Size, a.Size) })
}

func partOf(name string, recorded []Kept) Part {
	part := Part{DataPaths: []string{}}
	for _, kept := range recorded {
		if kept.Name != name {
			continue
		}
		if part.Path == "" || len(kept.Path) < len(part.Path) {
			part.Path = kept.Path
		}
		if kept.IsData && !slices.Contains(part.DataPaths, kept.Path) {
			part.DataPaths = append(part.DataPaths, kept.Path)
		}
	}
	if part.Path == "" {
		part.Path = name[:max(0, strings.LastIndexByte(name, '-'))]
		if part.Path = cmp.Or(part.Path, name); !slices.Contains(strings.Fields(firstReleaseCaches), part.Path) {
			part.DataPaths = append(part.DataPaths, part.Path)
		}
	}
	return part
}

// isEmpty is false for a folder that cannot be read.
func isEmpty(path string) bool {
	folder, err := os.Open(path)
	if err != nil {
		return false
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// measure adds up the files' lengths, and follows no link. The longest path that the system takes bounds its depth.
func (p *Part) measure(folder string) {
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && entry.Type().IsRegular() {
			if info, err = entry.Info(); err == nil {
				p.Size += min(info.Size(), 1<<62-p.Size) // sparse files could overflow it
			}
		}
		p.IsPartial = p.IsPartial || err != nil && !fsutil.IsAbsent(err)
		return nil
	})
}

func isLocked(first string) bool {
	lock := flock.New(first+useSuffix, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	isFree, err := lock.TryLock()
	return err == nil && !isFree
}

// mountedDigests finds, on Linux, the stores in the sandboxes of the first release, which takes no lock.
func mountedDigests() map[string]bool {
	mounted := map[string]bool{}
	tables, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, table := range tables {
		content, _ := os.ReadFile(table) // the process may have ended
		for _, rest := range bytes.Split(content, []byte("/"+Folder+"/"))[1:] {
			name, _, _ := bytes.Cut(rest, []byte("/"))
			mounted[digestOf(string(name))] = true
		}
	}
	return mounted
}
