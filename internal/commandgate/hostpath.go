package commandgate

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A HostPath finds programs that run outside the sandbox, where no sandbox could have put them.
type HostPath struct {
	// PATH is the host's variable of that name.
	PATH string
	// Writable reports whether a sandbox can write at an absolute path. It is
	// asked about every step on the way to a program, through every link.
	Writable func(path string) bool
}

// Find returns the path of a tool that a rule names. It passes over whatever a sandbox could write.
func (h HostPath) Find(tool string) (string, error) {
	candidates := []string{tool}
	if filepath.Base(tool) == tool {
		candidates = nil
		for _, folder := range filepath.SplitList(h.PATH) {
			if filepath.IsAbs(folder) {
				candidates = append(candidates, folder+string(filepath.Separator)+tool)
			}
		}
	} else if !filepath.IsAbs(tool) {
		return "", fmt.Errorf("%s cannot run outside the sandbox: name it in the rule without a folder, or by its absolute path", quote([]string{tool}))
	}
	failure := fmt.Errorf("%s: %w", quote([]string{tool}), exec.ErrNotFound)
	for _, candidate := range candidates {
		program, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		if h.trusts(program) {
			return program, nil
		}
		failure = fmt.Errorf("%q cannot run outside the sandbox, since a sandbox could have written it; install it in a folder that none can write", program)
	}
	return "", failure
}

// Clean returns the PATH for an approved chain. It leaves out relative folders,
// those that a sandbox can write, and those in which one of tools leads to such a place.
func (h HostPath) Clean(tools []string) string {
	folders := slices.DeleteFunc(filepath.SplitList(h.PATH), func(folder string) bool {
		return !h.trusts(folder) || slices.ContainsFunc(tools, func(tool string) bool {
			program := folder + string(filepath.Separator) + tool
			_, err := os.Lstat(program)
			return err == nil && !h.trusts(program)
		})
	})
	if len(folders) == 0 {
		return os.DevNull // to a shell, an empty PATH means the working folder
	}
	return strings.Join(folders, string(filepath.ListSeparator))
}

// trusts follows path step by step, since a link in the middle can be changed as well as its end.
func (h HostPath) trusts(path string) bool {
	if h.Writable == nil || !filepath.IsAbs(path) {
		return false
	}
	reached, ahead := splitPath(path)
	for links := 0; len(ahead) > 0; {
		next := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]
		info, err := os.Lstat(next)
		if err != nil || h.Writable(next) {
			return false
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			reached = next
			continue
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > fsutil.MaxLinks {
			return false
		}
		root, steps := splitPath(target)
		if filepath.IsAbs(target) {
			reached = root
		}
		ahead = append(steps, ahead...)
	}
	return true
}

func splitPath(path string) (root string, steps []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.FieldsFunc(filepath.ToSlash(path[len(volume):]), func(char rune) bool { return char == '/' })
}
