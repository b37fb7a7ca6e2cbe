package fileview

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// proxyFiles are the patterns, below /etc, of the files that usually name a company's proxy.
var proxyFiles = [...]string{"environment", "environment.d/*", "profile.d/*", "apt/apt.conf", "apt/apt.conf.d/*", "dnf/dnf.conf", "yum.conf", "sysconfig/proxy"}

const maxProxyFileSize = 64 << 10

// filesWithProxyPassword returns the names, below /etc, of those that hold the
// password of one of the host's proxy variables. Without such a password it reads nothing.
func (b *builder) filesWithProxyPassword() (names []string) {
	var passwords [][]byte
	for _, variable := range b.in.Environ {
		name, value, _ := strings.Cut(variable, "=")
		if at := strings.LastIndexByte(value, '@'); at > 0 && isProxyVariable(strings.ToUpper(name)) {
			passwords = append(passwords, []byte(value[strings.LastIndexByte(value[:at], ':')+1:at+1]))
		}
	}
	if len(passwords) == 0 {
		return nil
	}
	for _, pattern := range proxyFiles {
		paths, _ := filepath.Glob(b.etc(pattern)) // the patterns are sound
		for _, path := range paths {
			content, _ := fsutil.ReadSmall(path, maxProxyFileSize) // what we cannot read, the command cannot
			if slices.ContainsFunc(passwords, func(password []byte) bool { return bytes.Contains(content, password) }) {
				names = append(names, strings.TrimPrefix(path, b.etc("")))
			}
		}
	}
	return names
}
