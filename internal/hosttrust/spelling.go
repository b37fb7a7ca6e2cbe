package hosttrust

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// DataVolume is where macOS mounts the files that it also shows at /Users, /private and the like.
const DataVolume = "/System/Volumes/Data"

// A Speller gives paths the spelling that they have on disk. macOS ignores case
// and the form of accents, while rules are compared byte for byte.
type Speller struct {
	sameFile func(a, b string) bool
	listings map[string][]string
}

// NewSpeller compares files by sameFile, or on the disk if that is nil.
func NewSpeller(sameFile func(a, b string) bool) Speller {
	if sameFile == nil {
		sameFile = func(a, b string) bool {
			first, errA := os.Lstat(a)
			second, errB := os.Lstat(b)
			return errA == nil && errB == nil && os.SameFile(first, second)
		}
	}
	return Speller{sameFile, map[string][]string{}}
}

// Spell leaves links in place, and keeps what does not exist as it is written.
func (s Speller) Spell(path string) string {
	if !strings.HasPrefix(path, "/") {
		return path
	}
	spelled := "/"
	for name := range strings.SplitSeq(path[1:], "/") {
		spelled = strings.TrimSuffix(spelled, "/") + "/" + s.onDisk(spelled, name)
		if short, ok := strings.CutPrefix(spelled, DataVolume+"/"); ok && s.sameFile(spelled, "/"+short) {
			spelled = "/" + short
		}
	}
	return spelled
}

func (s Speller) onDisk(folder, name string) string {
	names, listed := s.listings[folder]
	if !listed {
		entries, _ := os.ReadDir(folder) // then the name stays as it is written
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		s.listings[folder] = names
	}
	if _, exact := slices.BinarySearch(names, name); exact {
		return name
	}
	folder, decomposed := strings.TrimSuffix(folder, "/")+"/", norm.NFD.String(name)
	for _, other := range names {
		if strings.EqualFold(norm.NFD.String(other), decomposed) && s.sameFile(folder+name, folder+other) {
			return other
		}
	}
	return name
}
