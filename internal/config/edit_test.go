package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/egressbox/egressbox/policy"
)

// In these, < and > stand for the way into the allow list and out of it.
var additions = []struct{ before, after string }{
	{`<["a.test"]>`, `<["a.test", "new.test"]>`},
	{`<[]>`, `<["new.test"]>`},
	{`<["a.test",]> // end`, `<["a.test", "new.test",]> // end`},
	{"<[\n\t\"a.test\" // why, indeed\n]>", "<[\n\t\"a.test\", // why, indeed\n\t\"new.test\"\n]>"},
	{"<[\r\n    \"a.test\",\r\n    // \"b.test\",\r\n  ]>\r\n", "<[\r\n    \"a.test\",\r\n    // \"b.test\",\r\n    \"new.test\",\r\n  ]>\r\n"},
	{"<[\n  \"a.test\"]>", "<[\n  \"a.test\",\n  \"new.test\"]>"},
	{"\ufeff<[]>", "\ufeff<[\"new.test\"]>"},
	{"{\n\t\"presets\": []\n}\n", "{\n\t\"presets\": [],\n\t\"network\": {\n\t\t\"allowedDomains\": [\n\t\t\t\"new.test\"\n\t\t]\n\t}\n}\n"},
	{"{\n    \"network\": {}\n}", "{\n    \"network\": {\n        \"allowedDomains\": [\n            \"new.test\"\n        ]\n    }\n}"},
	{"// mine", "// mine\n{\n  \"version\": 1,\n  \"network\": {\n    \"allowedDomains\": [\n      \"new.test\"\n    ]\n  }\n}\n"},
}

var inAllowList = strings.NewReplacer("<", `{"network": {"allowedDomains": `, ">", "}}").Replace

func (f *fixture) changes(want bool) func(bool, error) {
	return func(changed bool, err error) {
		f.t.Helper()
		f.must(err)
		equal(f.t, changed, want)
	}
}

func TestAllowKeepsTheRestOfTheFile(t *testing.T) {
	f := newFixture(t)
	for _, c := range additions {
		f.write(f.user, inAllowList(c.before))
		f.changes(true)(f.editor().Allow(rule(t, "new.test"), ""))
		f.changes(false)(f.editor().Allow(rule(t, "NEW.test."), ""))
		equal(t, f.read(f.user), inAllowList(c.after))
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		f.write(f.user, utf16(order, inAllowList(`/* é */<[]>`)))
		f.changes(true)(f.editor().Allow(rule(t, "new.test"), ""))
		equal(t, f.read(f.user), utf16(order, inAllowList(`/* é */<["new.test"]>`)))
	}
}

func TestForgetKeepsTheRestOfTheFile(t *testing.T) {
	f := newFixture(t)
	for before, after := range map[string]string{
		`<["old.test"]>`:                                     `<[]>`,
		`<["https://OLD.test/", "a.test"]>`:                  `<["a.test"]>`,
		`<["a.test", "old.test", "b.test", "old.test"]>`:     `<["a.test", "b.test"]>`,
		`<["a.test", "old.test" /* , */ ,]>`:                 `<["a.test", /* , */ ]>`,
		"<[\r\n  \"a.test\", // a\r\n  \"old.test\"\r\n]>":   "<[\r\n  \"a.test\" // a\r\n]>",
		"<[\n  \"old.test\", // why\n  \"old.test:22\",\n]>": "<[\n  // why\n  \"old.test:22\",\n]>",
	} {
		f.write(f.user, inAllowList(before))
		f.changes(true)(f.editor().Forget(rule(t, "old.test"), ""))
		f.changes(false)(f.editor().Forget(rule(t, "old.test"), ""))
		equal(t, f.read(f.user), inAllowList(after))
	}
}

func TestEditsOfAProjectsEntry(t *testing.T) {
	f := newFixture(t)
	e := f.editor()
	f.changes(false)(e.Forget(rule(t, "a.test"), f.Project))
	equal(t, f.load().inputs.user.state.missing, true)
	f.changes(true)(e.Allow(rule(t, "a.test"), f.Project))
	f.changes(true)(e.Deny(rule(t, "a.test"), f.Project))
	f.changes(true)(e.Deny(rule(t, "*:22"), ""))
	f.changes(true)(e.SetMode("danger-full-access", f.Project))
	f.changes(true)(e.SetMode(ReadOnly, f.Project))
	f.changes(false)(e.SetMode(ReadOnly, f.Project))
	f.changes(false)(e.Forget(rule(t, "a.test"), ""))
	equal(t, decision(t, f.load(), "a.test"), policy.Blocked)
	f.changes(true)(e.Forget(rule(t, "a.test"), f.Project))
	equal(t, decision(t, f.load(), "a.test"), policy.Deferred)
	f.changes(true)(e.Allow(rule(t, "a.test"), f.Project))
	equal(t, decision(t, f.load(), "a.test"), policy.Allowed)
	equal(t, f.load().Isolation.Mode.Value, ReadOnly)
	saved, err := e.Rules()
	f.must(err)
	equal(t, saved, []SavedRule{{Deny, "*:22", "", "", Source(f.user + ":19")}, {Allow, "a.test", f.Project, "", Source(f.user + ":7")}})

	f.Project = f.WorkDir
	equal(t, decision(t, f.load(), "a.test"), policy.Deferred)
}

func TestRefusedEditsLoseNothing(t *testing.T) {
	f := newFixture(t)
	for _, broken := range []string{`{"network": {`, `{"nettwork": {}}`} {
		f.write(f.user, broken)
		_, err := f.editor().Allow(rule(t, "a.test"), "")
		contains(t, fmt.Sprint(err), "nothing was saved", f.user+":1")
		equal(t, f.read(f.user), broken)
	}
	f.write(f.user, "{}")
	_, err := f.editor().Allow(rule(t, "*"), "")
	contains(t, fmt.Sprint(err), "would allow everything")
	_, err = f.editor().SetMode("readonly", "")
	contains(t, fmt.Sprint(err), `did you mean "read-only"?`)
	equal(t, f.read(f.user), "{}")
}

// FuzzEdit checks that adding and forgetting change the one rule, and no other rule or comment.
func FuzzEdit(f *testing.F) {
	for _, c := range additions {
		f.Add([]byte(inAllowList(c.before)))
		f.Add([]byte(inAllowList(c.after)))
	}
	f.Add([]byte(inAllowList("<[ /* a\n */ \"new.test\"\r, \"a.test\" // b\r,\"new.test\"/**/]>")))
	f.Fuzz(func(t *testing.T, content []byte) {
		e := Editor{File: "sandbox.json"}
		doc, err := e.parse(content)
		if err != nil || doc.root == nil {
			return
		}
		list := func(doc *document) *[]string { return new(rulesIn(doc.find(nil, "network", "allowedDomains"))) }
		edited := func(text []byte, want []string) *document {
			next, err := e.parse(text)
			if err != nil {
				t.Fatalf("%v in %q", err, text)
			}
			equal(t, fmt.Sprint(*list(next)), fmt.Sprint(want))
			equal(t, strings.Count(string(text), "/*"), strings.Count(string(doc.text), "/*"))
			return next
		}
		rules := append(*list(doc), "new.test")
		added := edited(doc.put(fragment{[]string{"network", "allowedDomains"}, true, `"new.test"`}), rules)
		cuts := added.without(added.find(nil, "network", "allowedDomains"), func(i int) bool { return rules[i] == "new.test" })
		edited(added.cut(cuts), slices.DeleteFunc(rules, func(text string) bool { return text == "new.test" }))
	})
}
