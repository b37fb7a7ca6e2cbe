package broker

import (
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func remoteCases() map[string]string {
	return map[string]string{
		"https://me:pw@GitHub.com/Acme/App.git/":    "acme/app",
		"git@github.com:acme/app":                   "acme/app",
		"ssh://git@ssh.github.com:443/acme/app.git": "acme/app",
		"forge.example:/Group/sub/App.git":          "forge.example/Group/sub/App",
		"https://github.com@evil.example/acme/app":  "evil.example/acme/app",
		"https://github.com/acme/app/../other":      "",
		"https://github.com/acme":                   "",
		"https://github.com/acme/app?x":             "",
		"ext::sh -c anything":                       "",
		"-oProxyCommand=x:a/b":                      "",
		"../a:b":                                    "",
		"file:///srv/app":                           "",
	}
}

func TestParseRemote(t *testing.T) {
	for text, want := range remoteCases() {
		if got, err := parseRemote(text); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParseRemote(f *testing.F) {
	for text := range remoteCases() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found, err := parseRemote(text)
		if err != nil {
			return
		}
		if _, err := policy.ParseHost(found.host); err != nil || found.path == "" || found.target.Port == 0 {
			t.Errorf("%q gave %+v", text, found)
		}
	})
}
