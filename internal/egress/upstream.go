package egress

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// An Upstream returns the proxy that a target is reached through, or nil.
type Upstream func(policy.Target) *url.URL

// FindUpstream returns nil if every target is dialled directly.
func FindUpstream(settings config.Network) (Upstream, error) {
	if settings.Upstream != nil {
		return func(policy.Target) *url.URL { return settings.Upstream }, nil
	}
	if !settings.UpstreamFromHost {
		return nil, nil
	}
	plain, err := proxyVariable("http_proxy", "all_proxy")
	if err != nil {
		return nil, err
	}
	secure, err := proxyVariable("https_proxy", "all_proxy")
	if err != nil || plain == "" && secure == "" {
		return nil, err
	}
	variables := httpproxy.Config{HTTPProxy: plain, HTTPSProxy: secure, NoProxy: cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY"))}
	choose := variables.ProxyFunc()
	return func(target policy.Target) *url.URL {
		scheme := "https"
		if target.Port == 80 {
			scheme = "http"
		}
		upstream, _ := choose(&url.URL{Scheme: scheme, Host: target.String()}) // it fails only in CGI mode
		return upstream
	}, nil
}

// proxyVariable returns the first of the variables that is set, in either case.
// The library would pass over a bad value in silence, and so go round the proxy.
func proxyVariable(names ...string) (string, error) {
	for _, lower := range names {
		for _, name := range []string{lower, strings.ToUpper(lower)} {
			value := strings.TrimSpace(os.Getenv(name))
			if value == "" {
				continue
			}
			if !strings.Contains(value, "://") {
				value = "http://" + value
			}
			parsed, err := url.Parse(value)
			if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme) {
				// The value may hold a password.
				return "", fmt.Errorf(`%s is not an http, https, socks5 or socks5h URL; correct it (a password needs %%-escapes), or set network.upstreamProxy to a URL or to ""`, name)
			}
			return value, nil
		}
	}
	return "", nil
}
