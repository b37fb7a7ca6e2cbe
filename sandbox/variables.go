package sandbox

import (
	"net/url"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
)

// environment returns a command's variables with those that lead to the proxy.
// There is no SOCKS URL in ALL_PROXY, because it breaks common clients.
func (s *Sandbox) environment(env []string) []string {
	if s.Network == nil {
		return env
	}
	address := url.URL{Scheme: "socks5h", Host: s.Network.ProxyAddr.String()}
	if s.ProxyPassword != "" {
		address.User = url.UserPassword("egressbox", s.ProxyPassword)
	}
	env = envlist.With(slices.Clone(env), "EGRESSBOX_SOCKS", address.String())
	if !s.proxyVariables {
		return env
	}
	address.Scheme = "http"
	direct := "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
	if s.hostname != "" && s.Network.HasOwnLoopback() {
		direct += "," + s.hostname
	}
	for _, variable := range [][2]string{{"HTTP_PROXY", address.String()}, {"HTTPS_PROXY", address.String()}, {"NO_PROXY", direct}} {
		env = envlist.With(env, variable[0], variable[1])
		env = envlist.With(env, strings.ToLower(variable[0]), variable[1])
	}
	return env
}
