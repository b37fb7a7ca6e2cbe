package egress

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

func upstreamFrom(t *testing.T, variables ...string) (Upstream, error) {
	t.Helper()
	for _, name := range []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"} {
		t.Setenv(name, "")
		t.Setenv(strings.ToUpper(name), "")
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return FindUpstream(config.Network{UpstreamFromHost: true})
}

func TestTheProxyVariablesChooseTheUpstream(t *testing.T) {
	const direct = ""
	for _, c := range []struct {
		variables []string
		want      map[string]string
	}{
		{[]string{"HTTP_PROXY=plain:1", "https_proxy= https://secure:2/ "}, map[string]string{
			"a.test:80": "http://plain:1", "a.test:443": "https://secure:2/", "a.test:22": "https://secure:2/", "localhost:80": direct,
		}},
		{[]string{"http_proxy=plain:1"}, map[string]string{"a.test:8080": "http://plain:1", "a.test:443": direct}},
		{[]string{"ALL_PROXY=socks5h://me:a%40b@all", "http_proxy=plain:1"}, map[string]string{
			"a.test:80": "http://plain:1", "[2001:db8::1]:22": "socks5h://me:a%40b@all",
		}},
		{[]string{"all_proxy=p", "NO_PROXY=a.test .b.test;c.test:22, 203.0.113.0/24"}, map[string]string{
			"a.test:80": direct, "x.a.test:80": direct, "xa.test:80": "http://p", "x.b.test:443": direct,
			"c.test:22": direct, "c.test:443": "http://p", "203.0.113.7:80": direct, "198.51.100.7:80": "http://p",
		}},
		{[]string{"all_proxy=p", "no_proxy=*"}, map[string]string{"a.test:80": direct}},
	} {
		upstream, err := upstreamFrom(t, c.variables...)
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range c.want {
			target, err := policy.ParseTarget(text, 0)
			got := direct
			if chosen := upstream(target); chosen != nil {
				got = chosen.String()
			}
			if err != nil || got != want {
				t.Errorf("with %q, %s goes by %q (%v), want %q", c.variables, text, got, err, want)
			}
		}
	}
	if upstream, err := upstreamFrom(t, "no_proxy=a.test"); upstream != nil || err != nil {
		t.Errorf("with no proxy variable there is an upstream, or the error %v", err)
	}
}

func TestABadProxyVariableIsNamedAndNotQuoted(t *testing.T) {
	for _, value := range []string{"socks4://me:secret@p", "http://", "me:se cret@p", "http://me:secret%@p", "me:1/secret@p", "me:1?secret@p", "me:#secret@p"} {
		_, err := upstreamFrom(t, "https_proxy="+value)
		if err == nil || !strings.Contains(err.Error(), "https_proxy") || strings.Contains(err.Error(), "cret") {
			t.Errorf("%q gave the error %v", value, err)
		}
	}
}
