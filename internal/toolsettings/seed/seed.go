// Package seed keeps files in a project's private folders in step with the user's own. A tool
// may add to such a file, and that lasts. The user's settings are put back at every launch.
package seed

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// MaxSize is that of a file that is merged. Claude Code keeps history among its settings.
const MaxSize = 32 << 20

// A Seed is what one file starts as: a link, a copy, or else settings to merge into what is there.
type Seed struct {
	Link string `json:"link,omitempty"`
	Copy []byte `json:"copy,omitempty"`
	// IsProgram goes with Copy.
	IsProgram bool   `json:"isProgram,omitempty"`
	Settings  Object `json:"settings,omitempty"`
	// Whole are members that replace what is there, with no merging.
	Whole Object `json:"whole,omitempty"`
	// News is said when the seed is not what it was last time.
	News []string `json:"-"`
}

func (s Seed) isSettings() bool { return s.Link == "" && s.Copy == nil }

// Plant brings a folder, which a sandbox has written, in line with the seeds, each by its path
// in it. It undoes those of last time that are gone. The record of them lies beside the folder.
func Plant(folder string, seeds map[string]Seed) (notices []string, err error) {
	recordFile := folder + ".seeds"
	lock := flock.New(recordFile + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	recorded, err := os.ReadFile(recordFile)
	if err != nil && !fsutil.IsAbsent(err) {
		return nil, err
	}
	last := As[map[string]Seed](recorded)
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	p := planter{root: root}
	names := slices.AppendSeq(slices.Collect(maps.Keys(last)), maps.Keys(seeds))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := p.plant(name, last[name], seeds[name]); err != nil {
			return p.notices, fmt.Errorf("%s: %w", filepath.Join(folder, name), err)
		}
		if !bytes.Equal(JSON(last[name]), JSON(seeds[name])) {
			p.notices = append(p.notices, seeds[name].News...)
		}
	}
	if record := JSON(seeds); !bytes.Equal(record, recorded) {
		err = fsutil.WriteAtomic(recordFile, record, 0o600)
	}
	return p.notices, err
}

// Read returns the settings in a file of a folder that a sandbox has written.
func Read(folder, name string) (Object, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	content, err := fsutil.ReadSmallIn(root, name, MaxSize)
	if err != nil {
		return nil, err
	}
	return Parse(name, content)
}

type planter struct {
	root    *os.Root
	notices []string
}

func (p *planter) plant(name string, last, now Seed) error {
	if !last.isSettings() && last.Link != now.Link || last.Copy != nil && now.Copy == nil {
		if p.holds(name, last) {
			if err := p.root.Remove(name); err != nil {
				return err
			}
		}
		if now.isSettings() && len(now.Settings)+len(now.Whole) == 0 {
			return nil
		}
	}
	if err := p.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	switch {
	case now.isSettings():
		return p.mergeInto(name, last, now)
	case p.holds(name, now):
		return nil
	case !p.holds(name, last):
		if err := p.setAside(name, "your own takes its place"); err != nil {
			return err
		}
	}
	if now.Link != "" {
		return p.root.Symlink(now.Link, name)
	}
	return p.write(name, now.Copy, now.IsProgram)
}

func (p *planter) holds(name string, s Seed) bool {
	if s.Link != "" {
		target, _ := p.root.Readlink(name)
		return target == s.Link
	}
	info, err := p.root.Lstat(name)
	if err != nil || s.Copy == nil || !info.Mode().IsRegular() || info.Mode()&0o100 != 0 != s.IsProgram {
		return false
	}
	content, err := fsutil.ReadSmallIn(p.root, name, int64(len(s.Copy)))
	return err == nil && bytes.Equal(content, s.Copy)
}

// makeFolder leaves no link on the way, since one would lead elsewhere in the sandbox than here.
func (p *planter) makeFolder(name string) error {
	if name == "." {
		return nil
	} else if err := p.makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := p.root.Lstat(name); err == nil && info.IsDir() {
		return p.root.Chmod(name, info.Mode()|0o700)
	} else if err := p.setAside(name, "a folder belongs there"); err != nil {
		return err
	}
	return p.root.Mkdir(name, 0o700)
}

func (p *planter) mergeInto(name string, last, now Seed) error {
	var kept Object
	info, err := p.root.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a plain file")
	} else if err == nil {
		var content []byte
		if content, err = fsutil.ReadSmallIn(p.root, name, MaxSize); err == nil {
			kept, err = Parse(name, content)
		}
	}
	if err != nil && !fsutil.IsAbsent(err) {
		if err := p.setAside(name, err.Error()); err != nil {
			return err
		}
	}
	merged := slices.DeleteFunc(Merge(kept, last.Settings, now.Settings), func(member Member) bool {
		return now.Whole.index(member.Name) >= 0 || last.Whole.index(member.Name) >= 0 && now.Settings.index(member.Name) < 0
	})
	switch merged = append(merged, now.Whole...); {
	case bytes.Equal(JSON(merged), JSON(kept)), isTOML(name) && Canonical(JSON(merged)) == Canonical(JSON(kept)):
		return nil // a tool that is running may be writing it
	case len(merged) == 0:
		return p.root.Remove(name)
	}
	content, err := merged.format(name)
	if err != nil {
		return err
	}
	return p.write(name, content, false)
}

func (p *planter) write(name string, content []byte, isProgram bool) error {
	temporary, mode := name+"."+rand.Text(), fs.FileMode(0o600)
	if isProgram {
		mode = 0o700
	}
	err := p.root.WriteFile(temporary, content, mode)
	if err == nil {
		err = p.root.Rename(temporary, name)
	}
	if err != nil {
		_ = p.root.Remove(temporary)
	}
	return err
}

func (p *planter) setAside(name, why string) error {
	notices, err := Vacate(p.root, name, why)
	p.notices = append(p.notices, notices...)
	return err
}

// Vacate frees a name in a kept folder, and loses nothing. An empty file or folder there is what a mount has left.
func Vacate(root *os.Root, name, why string) (notices []string, _ error) {
	info, err := root.Lstat(name)
	if fsutil.IsAbsent(err) || err == nil && (info.IsDir() || info.Size() == 0) && root.Remove(name) == nil {
		return nil, nil
	}
	aside := name + ".set-aside-" + rand.Text()[:6]
	if err := root.Rename(name, aside); err != nil {
		return nil, err
	}
	return []string{fmt.Sprintf("what a run left at %s is now at %s: %s", name, filepath.Join(root.Name(), aside), why)}, nil
}
