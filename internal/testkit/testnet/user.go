package testnet

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// An Account is who runs a command.
type Account string

// The accounts.
const (
	Root     Account = "root"
	Ordinary Account = "ordinary"
)

// A Backend is a value of EGRESSBOX_BACKEND.
type Backend string

// The Linux back ends.
const (
	Bwrap   Backend = "bwrap"
	Builtin Backend = "builtin"
)

// SystemSecret is the text of each file in /etc that not everyone may read, such as /etc/shadow.
const SystemSecret = "testnet-system-secret"

const (
	ordinaryID     = 1000
	adminDir       = "/etc/egressbox"
	defaultTimeout = time.Minute
)

// A User runs commands in a project, with a home of their own. The With methods
// return a changed copy that shares the folders.
type User struct {
	Account Account
	Backend Backend // empty: egressbox chooses
	Home    string
	// Project is the working folder. It lies in Home, and starts empty.
	Project string
	// SettingsFile is the user's sandbox.json, and AuditLog their audit log. Neither exists at first.
	SettingsFile, AuditLog string

	t       T
	dir     string
	env     []string
	mounts  []mount
	stdin   string
	timeout time.Duration
}

// A mount covers target with source for one command.
type mount struct{ source, target string }

// NewUser returns a user whose folders are removed when the test ends.
func NewUser(t T, account Account) *User {
	t.Helper()
	need(t)
	return newUser(t, account, tempDir(t, string(account)))
}

// NewParallelUser marks the test as parallel, and returns an ordinary user.
func NewParallelUser(t *testing.T) *User {
	t.Helper()
	t.Parallel()
	return NewUser(t, Ordinary)
}

// NewUserOnDisk is [NewUser] with the home and the project on a disk's file
// system. Unlike tmpfs, ext4 soon gives a deleted file's inode number to a new one.
func NewUserOnDisk(t T, account Account) *User {
	t.Helper()
	need(t)
	home := tempDir(t, string(account))
	moveToDisk(t, home)
	return newUser(t, account, home)
}

func newUser(t T, account Account, home string) *User {
	t.Helper()
	name := map[Account]string{Root: "root", Ordinary: "tester"}[account]
	u := &User{
		Account:      account,
		Home:         home,
		Project:      filepath.Join(home, "project"),
		SettingsFile: filepath.Join(home, ".config/egressbox/sandbox.json"),
		AuditLog:     filepath.Join(home, ".local/state/egressbox/audit.jsonl"),
		t:            t,
		timeout:      defaultTimeout,
		env: []string{
			"HOME=" + home, "USER=" + name, "LOGNAME=" + name, "PATH=" + os.Getenv("PATH"), "SHELL=/bin/sh", "LANG=C.UTF-8",
			"NODE_EXTRA_CA_CERTS=" + CABundle, // Node has a trust store of its own
		},
	}
	u.dir = u.Project
	u.own(home)
	u.Mkdir(u.Project)
	return u
}

func tempDir(t T, prefix string) string {
	t.Helper()
	dir, err := os.MkdirTemp(os.Getenv(homesVariable), prefix)
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) }) // what stays goes with the namespace
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// ForEachUser runs test as root and as an ordinary user, in parallel subtests.
func ForEachUser(t *testing.T, test func(*testing.T, *User)) {
	t.Helper()
	forEachUser(t, NewUser, test)
}

// ForEach runs test for both users on both back ends, in parallel subtests such as bwrap/root.
func ForEach(t *testing.T, test func(*testing.T, *User)) {
	t.Helper()
	forEach(t, NewUser, test)
}

// ForEachUserOnDisk is [ForEachUser] with users from [NewUserOnDisk].
func ForEachUserOnDisk(t *testing.T, test func(*testing.T, *User)) {
	t.Helper()
	forEachUser(t, NewUserOnDisk, test)
}

// ForEachOnDisk is [ForEach] with users from [NewUserOnDisk].
func ForEachOnDisk(t *testing.T, test func(*testing.T, *User)) {
	t.Helper()
	forEach(t, NewUserOnDisk, test)
}

func forEachUser(t *testing.T, makeUser func(T, Account) *User, test func(*testing.T, *User)) {
	t.Helper()
	for _, account := range []Account{Root, Ordinary} {
		t.Run(string(account), func(t *testing.T) {
			t.Parallel()
			test(t, makeUser(t, account))
		})
	}
}

func forEach(t *testing.T, makeUser func(T, Account) *User, test func(*testing.T, *User)) {
	t.Helper()
	for _, backend := range []Backend{Bwrap, Builtin} {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			forEachUser(t, makeUser, func(t *testing.T, u *User) { test(t, u.WithBackend(backend)) })
		})
	}
}

// WithBackend chooses a back end. With [Builtin], bwrap cannot be found.
func (u User) WithBackend(backend Backend) *User {
	u.t.Helper()
	u.Backend = backend
	if backend == Builtin {
		return u.WithEnv("EGRESSBOX_BACKEND=builtin").WithoutProgram("bwrap")
	}
	if _, err := exec.LookPath("bwrap"); err != nil && backend == Bwrap {
		missing(u.t, "bwrap is not installed (Debian package bubblewrap)")
	}
	return u.WithEnv("EGRESSBOX_BACKEND=" + string(backend))
}

// WithoutProgram takes a program off PATH, by covering it with a file that cannot be run.
func (u User) WithoutProgram(name string) *User {
	u.t.Helper()
	empty := filepath.Join(tempDir(u.t, "cover"), name)
	must(u.t, os.WriteFile(empty, nil, 0o644))
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if cover := (mount{empty, path}); err == nil && !slices.Contains(u.mounts, cover) {
			u.mounts = append(slices.Clip(u.mounts), cover)
		}
	}
	return &u
}

// WithAdminSettings supplies /etc/egressbox/sandbox.json. Other commands do not see it.
func (u User) WithAdminSettings(content string) *User {
	u.t.Helper()
	dir := tempDir(u.t, "admin")
	must(u.t, os.WriteFile(filepath.Join(dir, "sandbox.json"), []byte(content), 0o644))
	u.mounts = append(slices.Clip(u.mounts), mount{dir, adminDir})
	return &u
}

// WithSystemFile replaces the content of a file such as /etc/resolv.conf. Other commands do not see it.
func (u User) WithSystemFile(path, content string) *User {
	u.t.Helper()
	source := filepath.Join(tempDir(u.t, "system"), filepath.Base(path))
	must(u.t, os.WriteFile(source, []byte(content), 0o644))
	u.mounts = append(slices.Clip(u.mounts), mount{source, path})
	return &u
}

// WithEnv adds or replaces variables, each given as NAME=VALUE.
func (u User) WithEnv(variables ...string) *User {
	u.env = slices.Concat(u.env, variables)
	return &u
}

// WithDir sets the working folder, which [User.Path] reads.
func (u User) WithDir(path string) *User {
	u.dir = u.Path(path)
	return &u
}

// WithStdin sets the text that Run and Exec feed to the command.
func (u User) WithStdin(text string) *User {
	u.stdin = text
	return &u
}

// WithTimeout sets how long a wait for a command or its output may take. The default is a minute.
func (u User) WithTimeout(timeout time.Duration) *User {
	u.timeout = timeout
	return &u
}

// ID returns the uid and gid that the user's commands see.
func (u User) ID() int {
	if u.Account == Root {
		return 0
	}
	return ordinaryID
}

// Path makes a path absolute: "~/" stands for Home, and a relative path lies in Project.
func (u User) Path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(u.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(u.Project, path)
}

// Mkdir makes a folder and its parents, owned by the user, and returns its [User.Path].
func (u User) Mkdir(path string) string {
	u.t.Helper()
	path = u.Path(path)
	if _, err := os.Stat(path); err != nil {
		u.Mkdir(filepath.Dir(path))
		must(u.t, os.Mkdir(path, 0o755))
		u.own(path)
	}
	return path
}

// WriteFile writes a file that the user owns, making its folder, and returns its
// [User.Path]. A script or an ELF program becomes executable.
func (u User) WriteFile(path, content string) string {
	u.t.Helper()
	path = u.Path(path)
	u.Mkdir(filepath.Dir(path))
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") || strings.HasPrefix(content, "\x7fELF") {
		mode = 0o755
	}
	// A child forked meanwhile would hold the file open, and running it would fail with ETXTBSY.
	forking.Lock()
	err := os.WriteFile(path, []byte(content), mode)
	forking.Unlock()
	must(u.t, err)
	u.own(path)
	return path
}

// WriteSettings writes the user's sandbox.json.
func (u User) WriteSettings(content string) {
	u.t.Helper()
	u.WriteFile(u.SettingsFile, content)
}

// Symlink makes a link at path that holds target as given.
func (u User) Symlink(target, path string) {
	u.t.Helper()
	path = u.Path(path)
	u.Mkdir(filepath.Dir(path))
	must(u.t, os.Symlink(target, path))
	u.own(path)
}

// ReadFile returns a file's content, or fails the test.
func (u User) ReadFile(path string) string {
	u.t.Helper()
	content, err := os.ReadFile(u.Path(path))
	must(u.t, err)
	return string(content)
}

// Exists reports whether anything is at path, be it a dangling link.
func (u User) Exists(path string) bool {
	_, err := os.Lstat(u.Path(path))
	return err == nil
}

func (u User) own(path string) {
	u.t.Helper()
	if UsersAreDistinct() {
		must(u.t, os.Lchown(path, u.ID(), u.ID()))
	}
}

// UsersAreDistinct reports whether [Root] and [Ordinary] are different uids to
// the kernel, which they are when real root starts the tests.
func UsersAreDistinct() bool {
	return os.Geteuid() == 0 && slices.ContainsFunc(readIDRanges("/proc/self/uid_map"), func(ids idRange) bool {
		return ids.first <= ordinaryID && ordinaryID < ids.first+ids.count
	})
}

type idRange struct{ first, count int }

func readIDRanges(path string) []idRange {
	content, _ := os.ReadFile(path) // without the file there are no user namespaces
	var ranges []idRange
	for line := range strings.Lines(string(content)) {
		var ids idRange
		var outside int
		if _, err := fmt.Sscan(line, &ids.first, &outside, &ids.count); err == nil {
			ranges = append(ranges, ids)
		}
	}
	return ranges
}
