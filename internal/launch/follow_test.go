package launch

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestLocalhostLags(t *testing.T) {
	allowing := func(text string) policy.Settings {
		rule, err := policy.ParseAllowRule(text)
		if err != nil {
			t.Fatal(err)
		}
		return policy.Settings{Allow: []policy.Rule{rule}}
	}
	for _, c := range []struct {
		now       string
		areDirect bool
		want      string
	}{
		{"localhost:80-82", true, ""},
		{"localhost:81", false, ""},
		{"localhost:81", true, "no longer allow localhost:80,82,"},
		{"localhost:80-83", false, "works only by the name " + policy.HostAlias},
	} {
		got := strings.Join(localhostLags(allowing("localhost:80-82"), allowing(c.now), c.areDirect), "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
