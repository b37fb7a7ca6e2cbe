package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/printable"
)

func utf16(order unicode.Endianness, text string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	f := newFixture(t)
	clean := f.sample("typical.json")
	f.write(f.user, clean)
	want := f.shown(f.load())
	for name, content := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"UTF-16LE":        utf16(unicode.LittleEndian, clean),
		"UTF-16BE":        utf16(unicode.BigEndian, clean),
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR and comments": strings.ReplaceAll(clean, "\n", " // note\r"),
		"comments":        "/* “[{ */" + strings.ReplaceAll(clean, "\n", " // \" [[[[\n"),
		"trailing commas": strings.ReplaceAll(clean, "]", ",]"),
		"last comment":    clean + "// no line feed",
		"decimal point":   strings.Replace(clean, "3000", "3000.0", 1),
		"pasted rule":     strings.Replace(clean, `"example.com"`, `" HTTPS://Example.COM./ "`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			f.write(f.user, content)
			equal(t, f.shown(f.load()), want)
		})
	}
	want = f.shown(newFixture(t).load())
	for _, blank := range []string{"", "\ufeff", " \r\n", "// later", "/* later */", "{}"} {
		f.write(f.user, blank)
		equal(t, f.shown(f.load()), want)
	}
}

var badFiles = map[string]string{
	`{"nettwork": {}}`: `:1: unknown key "nettwork"; did you mean "network"?`,
	"{\r\n\"network\": {\r\n\"allowDomains\": []}}":                                          `:3: unknown key "network.allowDomains"; did you mean "allowedDomains"?`,
	`{"allowedDomains": []}`:                                                                 `did you mean "network": {"allowedDomains": ...}?`,
	`{"network.allowedDomains": []}`:                                                         `did you mean "network": {"allowedDomains": ...}?`,
	`{"filesystem": {"zzz": 1}}`:                                                             `choose from allowRead, allowWrite,`,
	"{\"presets\": [],\n\"\\u0070resets\": []}":                                              `:2: the key "presets" is repeated; merge it with the one on line 1`,
	`{"network": {"deniedDomains": "a.test"}}`:                                               `network.deniedDomains: expected a list in [ ], but found a string`,
	`{"network": {"deniedDomains": null}}`:                                                   `but found null`,
	`{"network": {"deniedDomains": [".a.test"]}}`:                                            `write "*.a.test" or "a.test"`,
	`{"network": {"proxyEnv": "true"}}`:                                                      `true or false, without quotes`,
	`{"network": "off"}`:                                                                     `go in isolation.network`,
	`{"network": {"allowPrivate": ["10.0.0.0/8"]}}`:                                          `is not a domain name`,
	`{"network": {"upstreamProxy": "proxy.test:3128"}}`:                                      `must start with http://`,
	`{"network": {"upstreamProxy": "http://u:s3cret%@p.test"}}`:                              `percent-encode`,
	`{"network": {"upstreamProxy": "http://u:s3cret\x@p.test"}}`:                             `lone backslash`,
	`{"network": {"requests": [{"host": "a.test"}]}}`:                                        `the key "decision" is missing`,
	`{"network": {"requests": [{"method": []}]}}`:                                            `did you mean "methods"?`,
	`{"network": {"requests": [{"methods": ["DELET"]}]}}`:                                    `did you mean "DELETE"?`,
	`{"network": {"requests": [{"path": "v1"}]}}`:                                            `must start with /`,
	`{"approvals": {"timeout": 60}}`:                                                         `such as "60s"`,
	`{"approvals": {"reviewer": "auto_review"}}`:                                             `needs approvals.reviewerCommand`,
	`{"filesystem": {"allowRead": ["src/*"]}}`:                                               `globs work only in the deny lists`,
	`{"filesystem": {"denyRead": ["$HOME/.ssh"]}}`:                                           `variables are not expanded`,
	`{"filesystem": {"denyRead": ["~root/.ssh"]}}`:                                           `only "~/" stands for`,
	`{"filesystem": {"denyRead": [".env "]}}`:                                                `a space at one end`,
	`{"filesystem": {"denyRead": ["a["]}}`:                                                   `unclosed [`,
	`{"filesystem": {"denyRead": ["a\u0000"]}}`:                                              `cannot hold`,
	`{"environment": {"pass": ["KEY=s3cret"]}}`:                                              `give the name alone`,
	`{"credentials": [{"from": {}}]}`:                                                        `exactly one of`,
	`{"projects": {"src": {}}}`:                                                              `must be an absolute path`,
	`{"profiles": {"a": {"profiles": {}}}}`:                                                  `belongs at the top level`,
	`{"profiles": {"unused": {"presets": ["nmp"]}}}`:                                         `did you mean "npm"?`,
	`{"clients": {"a": {}}}`:                                                                 `nothing says who this client is`,
	`{"clients": {"a": {"addresses": ["a.test"]}}}`:                                          `not an address or a range`,
	`{"clients": {"a": {"addresses": ["fe80::1%eth0"]}}}`:                                    `not an address or a range`,
	`{"clients": {"a": {"addresses": ["192.0.2.7/24"]}}}`:                                    `write "192.0.2.7" or "192.0.2.0/24"`,
	`{"clients": {"a": {"addresses": ["::ffff:192.0.2.7"]}}}`:                                `write it as IPv4`,
	`{"clients": {"a": {"addresses": ["192.0.2.7"]}, "b": {"addresses": ["192.0.2.7/32"]}}}`: `"a" and "b" both list`,

	`{"clients": {"a": {"tokenFile": "t", "profile": "x"}}}`: `there is no profile "x"`,
	`{"version": 2}`:                       `upgrade egressbox`,
	`[]`:                                   `expected an object`,
	"{\n“presets”: []}":                    `:2: this line has curly quotes`,
	"{\"presets\": [\"npm”],\n\"x\": 1}":   `:1: this line has curly quotes`,
	`{'presets': []}`:                      `not single ones`,
	`{presets: []}`:                        `take double quotes`,
	"```json\n{}\n```":                     `Markdown code fence`,
	`{"network": {"publish": [80.5]}}`:     `is not PORT`,
	`{"environment": {"set": {"A*": ""}}}`: `is not a variable's name`,
	"# note\n{}":                           `starts with //`,
	"{\u00a0}":                             `invisible character U+00A0`,
	"{\"presets\": []\n\"version\": 1}":    `:2: a comma or a closing bracket is missing`,
	`{"presets": [`:                        `ends too soon`,
	`{} /* note`:                           `comment is not closed`,
	`{} {}`:                                `text after the settings end`,
	"{\n\"$schema\": \"caf\xe9\"}":         `:2: this is not UTF-8`,
	"{\x00}\x00":                           `not UTF-8`,
	strings.Repeat("[", 1000):              `nested more than 32 deep`,
}

func TestErrorsNameTheCause(t *testing.T) {
	f := newFixture(t)
	for content, want := range badFiles {
		f.write(f.user, content)
		lacks(t, f.refuses(f.user+":", want), "s3cret")
	}
	f.write(f.user, "["+strings.Repeat("1,", maxValues+1))
	f.refuses("at most 500000 values")
}

func TestDenyPatterns(t *testing.T) {
	f := newFixture(t)
	f.Project = filepath.Join(f.root, "a[1]{x}")
	f.write(f.user, `{"filesystem": {"denyRead": ["**/*.pem", "app/[id]"]}, "isolation": {"protected": ["*.lock", "ci"]}}`)
	s := f.load()
	pem := s.Filesystem.DenyRead[0]
	equal(t, pem.IsGlob && doublestar.MatchUnvalidated(pem.Path, filepath.ToSlash(f.Project)+"/keys/k.pem"), true)
	equal(t, doublestar.MatchUnvalidated(pem.Path, filepath.ToSlash(f.root)+"/a1x/k.pem"), false)
	equal(t, s.Filesystem.DenyRead[1].Path, filepath.Join(f.Project, "app", "[id]"))
	equal(t, []bool{s.Filesystem.DenyRead[1].IsGlob, s.Filesystem.DenyRead[2].IsGlob, s.Filesystem.DenyWrite[0].IsGlob}, []bool{false, true, true})
	equal(t, pathsOf(s.Isolation.Protected), []string{filepath.Join(f.Project, "ci")})

	f.Project = ""
	equal(t, pathsOf(f.load().Filesystem.DenyRead), nil)
}

func FuzzParse(f *testing.F) {
	for content := range badFiles {
		f.Add([]byte(content))
	}
	machine := newFixture(f)
	f.Add([]byte(machine.sample("everything.json")))
	f.Fuzz(func(t *testing.T, content []byte) {
		read, err := machine.parseFile("sandbox.json", content)
		if err != nil {
			equal(t, printable.Line(err.Error()), err.Error())
			return
		}
		in := inputs{admin: absentFile(""), user: absentFile(""), repository: read, inline: &layer{}, variables: &layer{}, flags: &layer{}, presets: &presetStore{asksNoTool: true}}
		s, err := in.resolve(selection{})
		if err != nil {
			t.Fatal(err)
		}
		granted := len(s.Network.Policy.Allow) + len(s.Filesystem.AllowRead) + len(s.Filesystem.AllowWrite) + len(s.Credentials) + len(s.Environment.Set)
		if granted > 0 || s.Isolation.Mode.Value == FullAccess {
			t.Errorf("a repository's file granted something: %+v", s)
		}
	})
}

func FuzzUnescapeGlob(f *testing.F) {
	f.Add(`/app/[id]/{a,b}/*?\`)
	f.Fuzz(func(t *testing.T, literal string) {
		if plain, isGlob := unescapeGlob(fsutil.EscapeGlob(literal)); plain != literal || isGlob {
			t.Errorf("%q came back as %q, and as a glob: %v", literal, plain, isGlob)
		}
	})
}
