package broker

import (
	"errors"
	"net/url"
	"strings"

	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/policy"
)

const githubHost = "github.com"

// A repository is the same whichever way it is reached, so it has no scheme or port.
type repository struct{ host, path string }

func newRepository(host policy.Host, path string) repository {
	name := host.String()
	switch name {
	case githubHost, "www.github.com", "ssh.github.com", "api.github.com", "uploads.github.com":
		name, path = githubHost, strings.ToLower(path)
	}
	return repository{host: name, path: strings.TrimSuffix(path, ".git")}
}

// String spells the repository as actions.repositories does.
func (r repository) String() string {
	if r.host == githubHost || r.path == "" {
		return r.path
	}
	return r.host + "/" + r.path
}

type remote struct {
	repository
	target policy.Target
	isHTTP bool
}

// forge returns the rule for the host that serves the remote.
func (r remote) forge() policy.Rule {
	if r.target.Host.IsLocalhost() {
		return policy.RuleFor(r.target) // its other ports are other services
	}
	return policy.RuleFor(policy.Target{Host: r.target.Host})
}

var errLocalRemote = errors.New("it is a local path")

// parseRemote reads a URL or git's USER@HOST:PATH. Its errors never quote the text, which may hold a password.
func parseRemote(text string) (remote, error) {
	if !strings.Contains(text, "://") {
		authority, path, found := strings.Cut(text, ":")
		if !found || strings.Contains(authority, "/") {
			return remote{}, errLocalRemote
		}
		if strings.HasPrefix(path, ":") {
			return remote{}, errors.New("it goes through a remote helper")
		}
		text = "ssh://" + authority + "/" + strings.TrimPrefix(path, "/")
	}
	address, err := url.Parse(text)
	if err != nil || address.RawQuery != "" || address.Fragment != "" {
		return remote{}, errors.New("it is not a plain URL")
	}
	if address.Scheme == "file" {
		return remote{}, errLocalRemote
	}
	port, known := map[string]uint16{
		"https": 443, "http": 80, "ssh": sshPort, "git+ssh": sshPort, "ssh+git": sshPort, "git": gitPort,
	}[address.Scheme]
	if !known {
		return remote{}, errors.New("its scheme is not https, http, ssh or git")
	}
	target, err := policy.ParseTarget(address.Host, port)
	if err != nil {
		return remote{}, errors.New("its host or port is not valid")
	}
	path, err := rules.ParsePath(address.EscapedPath())
	if err != nil {
		return remote{}, errors.New("its path is ambiguous")
	}
	found := newRepository(target.Host, strings.Join(path.Segments, "/"))
	if found.path == "" || found.host == githubHost && len(path.Segments) != 2 {
		return remote{}, errors.New("it names no repository")
	}
	return remote{repository: found, target: target, isHTTP: strings.HasPrefix(address.Scheme, "http")}, nil
}

// parseListed reads an entry of actions.repositories.
func parseListed(text string) (remote, error) {
	first, _, _ := strings.Cut(text, "/")
	if !strings.ContainsAny(first, ".:") && first != "localhost" {
		text = githubHost + "/" + text
	}
	return parseRemote("https://" + text)
}
