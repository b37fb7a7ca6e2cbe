package hostlookup

import (
	"strings"
	"testing"
)

func TestNamesAreTriedInTheResolversOrder(t *testing.T) {
	for _, each := range []struct{ file, variable, name, want string }{
		{"search a.test B.Test. # c.test\r\n", "", "wiki", "wiki.a.test wiki.b.test wiki"},
		{"search a.test", "", "wiki.eng", "wiki.eng wiki.eng.a.test"},
		{"search a.test\noptions edns0 ndots:2", "", "wiki.eng", "wiki.eng.a.test wiki.eng"},
		{"search a.test\noptions ndots:0", "", "wiki", "wiki wiki.a.test"},
		{"search a.test\noptions ndots:5", "", "wiki.a.test", "wiki.a.test"},
		{"search a.test\noptions no-tld-query ndots:x", "", "wiki", "wiki.a.test"},
		{"search a.test", "", "listed", "listed"},
		{"search a.test\ndomain b.test", "", "wiki", "wiki.b.test wiki"},
		{"search .", "", "wiki", "wiki"},
		{"; search a.test", "", "wiki", "wiki.own.test wiki"},
		{"search a.test", "LOCALDOMAIN=b.test c.test", "wiki", "wiki.b.test wiki.c.test wiki"},
		{"search a.test", "LOCALDOMAIN=", "wiki", "wiki"},
		{"search a.test\noptions ndots:1", "RES_OPTIONS=ndots:3", "a.b.c", "a.b.c.a.test a.b.c"},
	} {
		settings := parseSettings(each.file, "machine.own.test", func(name string) (string, bool) { return strings.CutPrefix(each.variable, name+"=") })
		got := settings.expand(each.name, func(name string) bool { return name == "listed" })
		if strings.Join(got, " ") != each.want {
			t.Errorf("%+v: got %q", each, got)
		}
	}
}
