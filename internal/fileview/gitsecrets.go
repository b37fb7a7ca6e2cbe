package fileview

import (
	"net/url"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// hostOnlyGitKeys hold or fetch a login, or lead round the sandbox's proxy. Any subsection counts.
var hostOnlyGitKeys = map[string]string{
	"core":        "askpass gitproxy",
	"http":        "extraheader cookiefile savecookies sslcert sslkey sslcertpasswordprotected proxy proxyauthmethod proxysslcert proxysslkey proxysslcainfo curloptresolve",
	"https":       "proxy",
	"remote":      "proxy proxyauthmethod",
	"sendemail":   "smtppass",
	"maintenance": "repo",
}

// isLogin judges a setting by its key, which tools that keep theirs in git's config choose freely.
func isLogin(s project.Setting) bool {
	switch {
	case s.Section == "credential" || slices.Contains(strings.Fields(hostOnlyGitKeys[s.Section]), s.Key):
		return true
	case slices.Contains([]string{"alias", "pretty", "pager", "trailer"}, s.Section), s.Key == "signingkey": // these keys name no secret
		return false
	case slices.Contains([]string{"", "true", "false", "yes", "no", "on", "off", "0", "1"}, strings.ToLower(s.Value)):
		return false
	}
	return sensitive.Pair(s.Key, "-") || slices.ContainsFunc([]string{"key", "pass", "pwd", "auth"}, func(ending string) bool {
		return strings.HasSuffix(s.Key, ending) && s.Key != "pinnedpubkey"
	})
}

// withoutSecret returns a setting as a sandbox may see it, if it may.
func withoutSecret(s project.Setting) (_ project.Setting, ok bool) {
	// A rewrite to a mirror stays, and only loses its login.
	s.Subsection, s.Value = withoutLogin(s.Subsection), withoutLogin(s.Value)
	return s, !isLogin(s) && !sensitive.Value(s.Subsection) && !sensitive.Value(s.Value)
}

// withoutLogin takes even a lone user name from a web address, since that is how many tokens are given.
func withoutLogin(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 && (strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http")) {
		return scheme + "://" + rest[at+1:]
	}
	return text
}

// onlySwitchesToSSH spots a rewrite that keeps the host and the path, and so only picks the kind of login.
// It is left out of the copy unless ssh-agent is granted and there are no credentials, which need HTTPS.
func onlySwitchesToSSH(s project.Setting) bool {
	from, err := url.Parse(s.Value)
	if s.Section != "url" || err != nil || from.Scheme != "https" {
		return false
	}
	_, to, hasUser := strings.Cut(s.Subsection, "@")
	isSSH := strings.HasPrefix(s.Subsection, "ssh://") || !strings.Contains(s.Subsection, "://")
	return hasUser && isSSH && strings.TrimSuffix(strings.Replace(to, ":", "/", 1), "/") == strings.TrimSuffix(from.Host+from.Path, "/")
}
