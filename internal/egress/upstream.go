package egress

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpproxy"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/policy"
)

// An Upstream returns the proxy that a target is reached through, or nil.
type Upstream func(policy.Target) *url.URL

func (u Upstream) carries(host policy.Host) bool {
	return u != nil && (u(policy.Target{Host: host, Port: 443}) != nil || u(policy.Target{Host: host, Port: 80}) != nil)
}

// transport carries egressbox's own calls. A Go program may have replaced the default one.
func (u Upstream) transport() *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: hostdial.Dialer{}.DialContext, Proxy: func(request *http.Request) (*url.URL, error) {
		target, err := policy.ParseTarget(request.URL.Host, 443)
		if err != nil || u == nil {
			return nil, err
		}
		return u(target), nil
	}}
}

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
	variables := httpproxy.Config{HTTPProxy: plain, HTTPSProxy: secure, NoProxy: exemptions()}
	choose := variables.ProxyFunc()
	return func(target policy.Target) *url.URL {
		// A captured connection has no scheme, so the port decides. Other ports take either proxy.
		scheme := "https"
		if target.Port == 80 || target.Port != 443 && secure == "" {
			scheme = "http"
		}
		upstream, _ := choose(&url.URL{Scheme: scheme, Host: target.String()}) // it fails only in CGI mode
		return upstream
	}, nil
}

// exemptions returns NO_PROXY with commas alone between its entries, which people also part by spaces.
func exemptions() string {
	entries := strings.FieldsFunc(cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY")), func(char rune) bool {
		return char == ',' || char == ';' || unicode.IsSpace(char)
	})
	return strings.Join(entries, ",")
}

func isProxyURL(value string) bool {
	parsed, err := url.Parse(value)
	return err == nil && parsed.Hostname() != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme) &&
		// After a bare /, ? or # in a password, a part of the password would pass for the host.
		!strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@")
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
			if !isProxyURL(value) {
				// The value may hold a password.
				return "", fmt.Errorf(`%s is not an http, https, socks5 or socks5h URL; correct it (a password needs %%-escapes), or set network.upstreamProxy to a URL or to ""`, name)
			}
			return value, nil
		}
	}
	return "", nil
}
