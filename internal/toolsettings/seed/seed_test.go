package seed

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	for _, each := range [][4]string{ // kept, last, now, merged
		{`{"a":1,"own":2}`, `{}`, `{"a":3}`, `{"own":2,"a":3}`},
		{`{"gone":1,"changed":2}`, `{"gone":1,"changed":1}`, `{}`, `{"changed":2}`},
		{`{"l":["own","old","new"]}`, `{"l":["old"]}`, `{"l":["new"]}`, `{"l":["new","own"]}`},
		{`{"l":[{"b":1, "a":2}]}`, `{"l":[{"a":2,"b":1}]}`, `{}`, `{}`},
		{`{"s":{"args":["-x"]}}`, `{}`, `{"s":{"args":["-y"]}}`, `{"s":{"args":["-y"]}}`},
		{`{"p":"allow"}`, `{}`, `{"p":{"rm":"deny"}}`, `{"p":{"rm":"deny"}}`},
		// For opencode the last rule that matches wins.
		{`{"p":{"rm":"ask","*":"allow","rm":"allow"}}`, `{}`, `{"p":{"rm":"deny"}}`, `{"p":{"*":"allow","rm":"deny"}}`},
	} {
		if got := JSON(Merge(As[Object]([]byte(each[0])), As[Object]([]byte(each[1])), As[Object]([]byte(each[2])))); string(got) != each[3] {
			t.Errorf("%q gave %s", each, got)
		}
	}
}

func TestTOMLKeepsItsValues(t *testing.T) {
	const text = "big = 9007199254740993\nratio = 0.5\n\n[projects]\n[projects.'/a.b']\ntrust = 'yes'\n"
	object, err := Parse("config.toml", []byte(text))
	if again, formatErr := object.format("config.toml"); err != nil || formatErr != nil || string(again) != text {
		t.Errorf("got %q, %v, %v", again, err, formatErr)
	}
}

func TestCopiesAndLinksFollowTheHostAndLoseNothing(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "kept")
	plant := func(seeds map[string]Seed, wantNotices int) {
		t.Helper()
		if notices, err := Plant(folder, seeds); err != nil || len(notices) != wantNotices {
			t.Fatalf("got %q, %v", notices, err)
		}
	}
	if err := os.MkdirAll(filepath.Join(folder, "skills", "own"), 0o700); err != nil {
		t.Fatal(err)
	}
	plant(map[string]Seed{"rules/a": {Copy: []byte("1")}, "skills": {Link: "/host"}}, 1)
	plant(map[string]Seed{"rules/a": {Copy: []byte("2")}, "skills": {Link: "/moved"}}, 0)
	content, _ := os.ReadFile(filepath.Join(folder, "rules", "a"))
	if target, _ := os.Readlink(filepath.Join(folder, "skills")); string(content) != "2" || target != "/moved" {
		t.Errorf("got %q and %q", content, target)
	}
	plant(nil, 0)
	if left, _ := filepath.Glob(filepath.Join(folder, "*", "*")); len(left) != 1 || !strings.HasSuffix(left[0], "own") {
		t.Errorf("left: %q", left)
	}
}

func FuzzTheUsersRuleSurvivesWhatARunLeft(f *testing.F) {
	for _, left := range []string{`{"p": {"deny": 1}} // x`, "[p]\ndeny = ['a']", `{"p": {"deny": [null]}, "p": []}`, "x = nan", strings.Repeat("[", 20_000)} {
		f.Add(left)
	}
	now := As[Object]([]byte(`{"p":{"deny":["rule"]}}`))
	f.Fuzz(func(t *testing.T, left string) {
		folder := filepath.Join(t.TempDir(), "kept")
		for _, name := range []string{"s.json", "s.toml"} {
			if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, name), []byte(left), 0o600)); err != nil {
				t.Fatal(err)
			}
			_, err := Plant(folder, map[string]Seed{name: {Settings: now}})
			if got, readErr := Read(folder, name); err != nil || readErr != nil || !strings.HasPrefix(Canonical(got.Get("p", "deny")), `["rule"`) {
				t.Fatalf("%s holds %s: %v, %v", name, JSON(got), err, readErr)
			}
		}
	})
}
