package broker

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
)

// Environ returns the whole environment for the sandbox, given what it would
// otherwise be and the path inside of [Broker.Bundle]. It drops every variable
// that holds a secret, and adds placeholders, trust and git's settings.
func (b *Broker) Environ(inside []string, bundlePath string) []string {
	variables := map[string]string{}
	for _, pair := range inside {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	for _, c := range b.credentials {
		maps.DeleteFunc(variables, func(name, value string) bool {
			holdsSecret := len(c.value) >= secret.MinSearchLength && strings.Contains(value, c.value)
			if holdsSecret && name != c.Env {
				b.options.Notify(fmt.Sprintf("the variable %q is left out, because it holds the secret of %s", name, c.Env))
			}
			return holdsSecret
		})
	}
	for _, name := range authority.TrustVariables() {
		variables[name] = bundlePath
	}
	for _, c := range b.credentials {
		variables[c.Env] = string(c.placeholder)
	}
	addGitSettings(variables, b.gitSettings())
	return envlist.FromMap(variables)
}

// Placeholders returns what stands for each credential, by its variable.
func (b *Broker) Placeholders() map[string]string {
	placeholders := map[string]string{}
	for _, c := range b.credentials {
		placeholders[c.Env] = string(c.placeholder)
	}
	return placeholders
}

type gitSetting struct{ key, value string }

func (b *Broker) gitSettings() []gitSetting {
	// Over HTTP/2, libcurl 7.88 at times sends all of a large push but never ends the stream.
	settings := []gitSetting{{"http.version", "HTTP/1.1"}}
	// An empty helper forgets those before it, so going backwards lets the first entry for a host win.
	for _, c := range slices.Backward(b.credentials) {
		for _, rule := range c.Hosts {
			host, ports := config.SplitRule(rule)
			if strings.Contains(host, "/") || strings.Contains(ports, "-") {
				continue // git has no pattern for a range
			}
			pattern, at := gitHostPattern(host), len(settings)
			if pattern != host {
				at = 1 // It fits other entries' hosts too, and must not win there. The placeholder opens none of them.
			}
			section := "credential.https://" + net.JoinHostPort(pattern, cmp.Or(ports, "443"))
			settings = slices.Insert(settings, at,
				gitSetting{section + ".helper", ""},
				gitSetting{section + ".helper", "!f() { echo password=" + string(c.placeholder) + "; }; f"},
				gitSetting{section + ".username", "x-access-token"})
		}
	}
	if b.actions != nil {
		for _, prefix := range []string{"git@github.com:", "ssh://git@github.com/", "ssh://git@ssh.github.com:443/"} {
			settings = append(settings, gitSetting{"url.https://github.com/.insteadOf", prefix})
		}
	}
	return settings
}

// gitHostPattern widens a star to its whole label, since git knows no other.
func gitHostPattern(host string) string {
	labels := strings.Split(host, ".")
	for i, label := range labels {
		if strings.Contains(label, "*") {
			labels[i] = "*"
		}
	}
	return strings.Join(labels, ".")
}

// addGitSettings keeps the settings that are there. Git fails on a gap in their
// numbers, and a filter for secrets may have left one.
func addGitSettings(variables map[string]string, added []gitSetting) {
	var settings []gitSetting
	count, _ := strconv.Atoi(variables["GIT_CONFIG_COUNT"])
	for i := range min(count, len(variables)) {
		key, hasKey := variables["GIT_CONFIG_KEY_"+strconv.Itoa(i)]
		value, hasValue := variables["GIT_CONFIG_VALUE_"+strconv.Itoa(i)]
		if hasKey && hasValue {
			settings = append(settings, gitSetting{key, value})
		}
	}
	settings = append(settings, added...)
	for i, setting := range settings {
		variables["GIT_CONFIG_KEY_"+strconv.Itoa(i)] = setting.key
		variables["GIT_CONFIG_VALUE_"+strconv.Itoa(i)] = setting.value
	}
	variables["GIT_CONFIG_COUNT"] = strconv.Itoa(len(settings))
}

func (b *Broker) getenv(name string) string { return envlist.Get(b.options.Environ, name) }
