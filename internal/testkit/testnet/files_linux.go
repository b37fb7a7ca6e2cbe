package testnet

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// leftOut is what of /etc is replaced, or would point clients at a package mirror.
var leftOut = []string{
	"resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "egressbox",
	"gitconfig", "npmrc", "pip.conf", "wgetrc", "environment",
}

// makeFileSystems returns the folder that is to hold the homes.
func makeFileSystems() (string, error) {
	unix.Umask(0o022)
	homes, err := chooseHomes()
	if err != nil {
		return "", err
	}
	const stagedEtc = "/run/testnet/etc"
	steps := []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error {
			return unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
		},
		// An empty /run also hides nscd and systemd-resolved, which would resolve outside.
		func() error { return unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755") },
		func() error { return unix.Mount("tmpfs", homes, "tmpfs", 0, "mode=755") },
		installBinary,
		func() error { return copyEtc(stagedEtc) },
		func() error { return unix.Mount(stagedEtc, "/etc", "", unix.MS_BIND, "") },
		func() error { return writeEtc(homes) },
	}
	for i, step := range steps {
		if err := step(); err != nil {
			return "", fmt.Errorf("making the file systems, step %d: %w", i+1, err)
		}
	}
	return homes, nil
}

// chooseHomes finds a folder that can be covered without hiding the checkout or a tool.
func chooseHomes() (string, error) {
	workDir, _ := os.Getwd()
	self, _ := os.Executable()
	needed := append(filepath.SplitList(os.Getenv("PATH")), workDir, self, os.TempDir(), os.Getenv("HOME"))
	for _, dir := range []string{"/home", "/srv", "/media", "/mnt"} {
		info, err := os.Lstat(dir)
		if err == nil && info.IsDir() && !slices.ContainsFunc(needed, func(path string) bool { return strings.HasPrefix(path+"/", dir+"/") }) {
			return dir, nil
		}
	}
	return "", errors.New("none of /home, /srv, /media and /mnt is free to hold the test users' homes")
}

func installBinary() error {
	if err := os.MkdirAll(filepath.Dir(binaryPath), 0o755); err != nil || os.Getenv(buildVariable) != "" {
		return err
	}
	inherited := os.NewFile(3, "egressbox")
	defer inherited.Close()
	content, err := io.ReadAll(inherited)
	if err != nil {
		return err
	}
	return os.WriteFile(binaryPath, content, 0o755)
}

// copyEtc copies what everyone may read. Other files keep their name and mode, with stand-in text.
func copyEtc(to string) error {
	return fs.WalkDir(os.DirFS("/etc"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		source, target, mode := filepath.Join("/etc", name), filepath.Join(to, name), info.Mode()
		isPublic := mode&0o004 != 0
		switch {
		case slices.Contains(leftOut, name) && mode.IsDir():
			return fs.SkipDir
		case slices.Contains(leftOut, name):
			return nil
		case mode.IsDir():
			if err := os.Mkdir(target, mode.Perm()); err != nil || isPublic {
				return err
			}
			return fs.SkipDir
		case mode&fs.ModeSymlink != 0:
			link, err := os.Readlink(source)
			return errors.Join(err, os.Symlink(link, target))
		case mode.IsRegular() && isPublic:
			content, err := os.ReadFile(source)
			return errors.Join(err, os.WriteFile(target, content, mode.Perm()))
		case mode.IsRegular():
			return os.WriteFile(target, []byte(SystemSecret+"\n"), mode.Perm())
		default:
			return nil
		}
	})
}

func writeEtc(homes string) error {
	files := map[string]string{
		"/etc/resolv.conf":   fmt.Sprintf("nameserver %s\n", ResolverIPv4),
		"/etc/hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
		"/etc/passwd": fmt.Sprintf("root:x:0:0::/root:/bin/sh\ntester:x:%[1]d:%[1]d::%[2]s/tester:/bin/sh\n"+
			"sshd:x:101:65534::/run/sshd:/bin/false\nnobody:x:65534:65534::/nonexistent:/bin/false\n", ordinaryID, homes),
		"/etc/group": fmt.Sprintf("root:x:0:\ntty:x:5:\ntester:x:%d:\nnogroup:x:65534:\n", ordinaryID),
	}
	for path, content := range files {
		if err := replaceFile(path, []byte(content)); err != nil {
			return err
		}
	}
	return os.Mkdir(adminDir, 0o755)
}
