package fileview

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

var systemFolders = [...]string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/snap",
	// Not all of /nix: its daemon's socket would fetch any URL with the host's network.
	"/nix/store", "/nix/var/nix/profiles", "/gnu", "/run/current-system", "/run/opengl-driver",
	"/var/lib/ca-certificates",
	// Runtimes size their thread pools and heaps from these.
	"/sys/devices/system", "/sys/fs/cgroup",
}

var systemSecrets = [...]string{
	"shadow", "shadow-", "gshadow", "gshadow-", "security/opasswd", "sudoers", "sudoers.d", "krb5.keytab",
	"ssh/ssh_host_rsa_key", "ssh/ssh_host_ecdsa_key", "ssh/ssh_host_ed25519_key", "ssh/ssh_host_dsa_key",
	"ssl/private", "pki/tls/private", "letsencrypt", "credstore", "credstore.encrypted",
	"NetworkManager/system-connections", "wpa_supplicant", "wireguard", "openvpn", "ipsec.secrets", "ppp",
	"apt/auth.conf", "apt/auth.conf.d", "mysql/debian.cnf", "sssd", "docker/key.json", "kubernetes", "rancher",
}

var scratchFolders = [...]string{"/tmp", "/var/tmp", "/run"}

func (b *builder) etc(name string) string { return filepath.Join(b.in.systemRoot+"/etc", name) }

// addPrivate returns the folder's real path.
func (b *builder) addPrivate(folder, name string, implicit bool) string {
	p := b.files.Resolve(folder)
	b.keepLinks(p)
	b.Rules.Add(access.Rule{Path: p.Path, Effect: access.Private, Name: name, Source: builtIn, Implicit: implicit})
	return p.Path
}

func (b *builder) addPrivateFolders() {
	for _, folder := range scratchFolders {
		if path := b.addPrivate(folder, "scratch folder", false); folder != "/run" {
			b.temporary = append(b.temporary, path)
		}
	}
	b.keepLinks(b.files.Resolve("/var/run"))
	b.home = b.files.Resolve(b.dirs.Home).Path
	// Service accounts have homes such as / and /usr/sbin, which cannot be emptied.
	if b.home == "/" || isKernelPath(b.home) || slices.Contains(systemFolders[:], strings.TrimPrefix(b.home, "/usr")) || b.home == "/usr" {
		b.home = "/tmp"
		return
	}
	b.addPrivate(b.dirs.Home, "home folder", true)
}

func (b *builder) holdsPrivateFolder(path string) bool {
	return fsutil.Within(b.home, path) || slices.ContainsFunc(b.scratch, func(folder string) bool { return fsutil.Within(folder, path) })
}

func (b *builder) addSystem() {
	rule := access.Rule{Effect: access.Grant, Level: access.Read, Name: "system folder", Source: builtIn, Implicit: true}
	for _, folder := range systemFolders {
		if p := b.files.Resolve(folder); p.IsFolder() && b.trust.PlantedLink(p) == "" {
			rule.Path = p.Path
			b.Rules.Add(rule)
			b.keepLinks(p)
		}
	}
	etc := b.files.Resolve(b.etc(""))
	b.keepLinks(etc)
	rule.Path = etc.Path

	// A generated file goes where the host's link leads. If it has no place
	// there, /etc is put together from its entries, which costs a mount for each.
	unplaced := map[string]bool{}
	files := b.etcFiles()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		p := b.files.Resolve(b.etc(name))
		_, taken := b.made[p.Path]
		shown := fsutil.Within(p.Path, etc.Path) || b.visible(p.Path)
		if taken || p.Loops || isKernelPath(p.Path) || !p.IsFile() && (shown || p.Exists()) {
			p = hosttrust.Resolved{Path: filepath.Join(etc.Path, name)}
			unplaced[p.Path] = true
		}
		b.keepLinks(p)
		b.made[p.Path] = []byte(files[name])
	}
	if len(unplaced) == 0 {
		b.Rules.Add(rule)
	} else {
		b.grantEntries(rule, func(path string) bool { return unplaced[path] })
	}
}

func (b *builder) etcFiles() map[string]string {
	files := map[string]string{
		"hosts":         "127.0.0.1 localhost\n127.0.0.1 " + b.hostname() + "\n::1 localhost ip6-localhost ip6-loopback\n::1 " + b.hostname() + "\n",
		"resolv.conf":   "nameserver 127.0.0.1\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nnetworks: files\nprotocols: files\nservices: files\n",
	}
	// A directory service is out of reach inside, and ssh refuses a user with no name.
	name := b.getenv("USER")
	if name == "" || strings.ContainsAny(name, ":\n") {
		name = "user"
	}
	if passwd, _ := os.ReadFile(b.etc("passwd")); !listsID(passwd, os.Getuid()) {
		files["passwd"] = fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n%s", name, os.Getuid(), os.Getgid(), b.home, passwd)
	}
	if group, _ := os.ReadFile(b.etc("group")); !listsID(group, os.Getgid()) {
		files["group"] = fmt.Sprintf("%s:x:%d:\n%s", name, os.Getgid(), group)
	}
	return files
}

// listsID reads /etc/passwd or /etc/group.
func listsID(table []byte, id int) bool {
	wanted := strconv.Itoa(id)
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && fields[2] == wanted {
			return true
		}
	}
	return false
}

// maskSystemSecrets spends a mount only on what the caller could read.
func (b *builder) maskSystemSecrets() {
	names := slices.Concat(systemSecrets[:], b.filesWithProxyPassword())
	if b.runDir != nil {
		names = slices.Concat(names, macSecrets[:])
	}
	for _, name := range names {
		if !fsutil.CanRead(b.etc(name)) {
			continue
		}
		p := b.files.Resolve(b.etc(name))
		named := slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return fsutil.Within(rule.Path, p.Path) }) ||
			fsutil.Within(b.root, p.Path)
		if p.Exists() && !named && !isEmpty(p) {
			b.addLimit(p, limit{Rule: access.Rule{Level: access.None, Name: "system secret", Source: builtIn}})
		}
	}
}

// isEmpty costs far less than the mount that it saves.
func isEmpty(p hosttrust.Resolved) bool {
	if !p.IsFolder() {
		return p.IsFile() && p.Info.Size() == 0
	}
	entries, err := os.ReadDir(p.Path)
	return err == nil && len(entries) == 0
}

func (b *builder) addGenerated() error {
	if b.runDir != nil {
		return nil // they go in the runDir
	}
	for path, content := range b.in.Generated {
		p := b.files.Resolve(path)
		if p.Loops || b.visible(p.Path) && !p.IsFile() {
			return fmt.Errorf("cannot provide %s inside the sandbox without creating it on the host; grant less than %s", path, b.Rules.At(p.Path).Rule)
		}
		b.keepLinks(p)
		b.made[p.Path] = content
	}
	for _, path := range slices.Sorted(maps.Keys(b.made)) {
		if seen := b.files.Lstat(path); b.visible(path) && (seen.Err != nil || !seen.Info.Mode().IsRegular()) {
			b.notice("%s is not provided, so name look-ups may fail: the host has no such file, and its folder is granted", path)
			delete(b.made, path)
		}
	}
	return nil
}
