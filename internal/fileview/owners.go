package fileview

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// noteOtherOwners is for root, who on the host can use any user's files.
func (b *builder) noteOtherOwners() {
	if os.Getuid() != 0 {
		return
	}
	for _, rule := range append([]access.Rule{b.Rules.At(b.root).Rule}, b.asked...) {
		info := b.files.Lstat(rule.Path).Info
		if info == nil || fsutil.Owner(info) == 0 || rule.Effect != access.Grant {
			continue
		}
		needed := os.FileMode(0o004)
		if rule.Level == access.Write || info.Mode()&os.ModeSocket != 0 {
			needed = 0o006
		}
		if info.Mode()&needed != needed || rule.Path == b.root {
			b.notice("%s belongs to user %d, and root has no special rights in the sandbox, so it may be unable to write or read there; "+
				"run egressbox as that user, with a HOME of theirs: setpriv --reuid=%[2]d --regid=%d --clear-groups egressbox …", rule.Path, fsutil.Owner(info), fsutil.Group(info))
		}
	}
}

// trustRepository lets git use another user's repository if git on the host would. Inside, it has
// no global config to say so, and the owner shows as nobody.
func (b *builder) trustRepository(variables map[string]string) {
	if b.gitDir == "" || b.ownsAll(b.root, b.gitDir) {
		return
	}
	info := b.files.Lstat(b.root).Info
	isSafe := info != nil && os.Getuid() == 0 && b.getenv("SUDO_UID") == strconv.Itoa(fsutil.Owner(info))
	user := b.in.Project.User(project.UserHost{Home: b.dirs.Home, Getenv: b.getenv, Refuse: b.refuseGitConfig, Trusted: b.mayNameFiles})
	var isListed bool
	for _, s := range user.Settings {
		if s.Name() != "safe.directory" {
			continue
		}
		path, coversAll := strings.CutSuffix(s.Value, "/*")
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(b.home, rest)
		}
		isListed = s.Value != "" && (isListed || s.Value == "*" || path == b.root && !coversAll || coversAll && strings.HasPrefix(b.root, path+"/"))
	}
	if isSafe || isListed {
		count, _ := strconv.Atoi(variables["GIT_CONFIG_COUNT"])
		number := strconv.Itoa(count)
		variables["GIT_CONFIG_KEY_"+number], variables["GIT_CONFIG_VALUE_"+number], variables["GIT_CONFIG_COUNT"] = "safe.directory", b.root, strconv.Itoa(count+1)
	}
}

func (b *builder) ownsAll(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		info := b.files.Lstat(path).Info
		return info != nil && fsutil.Owner(info) != os.Getuid()
	})
}

// ProjectIsAnothers reports whether the project's folder has an owner or a group that the sandbox lacks. Overlayfs can change nothing there.
func (v *View) ProjectIsAnothers() bool {
	info, err := os.Lstat(v.root)
	return err == nil && (fsutil.Owner(info) != os.Getuid() || fsutil.Group(info) != os.Getgid())
}
