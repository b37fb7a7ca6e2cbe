package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

const watchedSettings = `{"network": {"allowedDomains": ["*.a.test"], "deniedDomains": ["no.a.test"]}}`

type report struct {
	settings *Settings
	err      error
	notice   string
}

// watch returns a function that lets a second pass and gives what was reported.
func watch(t *testing.T, s *Settings) func() []report {
	reported := make(chan report, 16)
	go s.Watch(t.Context(), func(next *Settings, err error) { reported <- report{settings: next, err: err} },
		func(notice string) { reported <- report{notice: notice} })
	return func() (reports []report) {
		time.Sleep(time.Second)
		synctest.Wait() // a poll falls on this very instant
		for len(reported) > 0 {
			reports = append(reports, <-reported)
		}
		return reports
	}
}

func only(t *testing.T, reports []report) report {
	t.Helper()
	if len(reports) != 1 {
		t.Fatalf("got %d reports, want one: %v", len(reports), reports)
	}
	return reports[0]
}

func TestWatchFollowsEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write(f.user, watchedSettings)
		s := f.load()
		before, err := os.Stat(f.user)
		f.must(err)
		// This edit comes before the watch, and keeps the size and the time stamp.
		f.write(f.user, strings.Replace(watchedSettings, "no.a", "ok.a", 1))
		f.must(os.Chtimes(f.user, before.ModTime(), before.ModTime()))
		second := watch(t, s)
		equal(t, decision(t, only(t, second()).settings, "ok.a.test"), policy.Blocked)
		equal(t, second(), nil)

		f.write(f.user, `{"network": `)
		contains(t, fmt.Sprint(only(t, second()).err), "ends too soon")
		equal(t, second(), nil)

		f.write(f.user, watchedSettings+strings.Repeat(" ", maxComparedSize))
		equal(t, decision(t, only(t, second()).settings, "ok.a.test"), policy.Allowed)
		f.write(f.admin, `{"network": {"deniedDomains": ["*"]}}`)
		equal(t, decision(t, only(t, second()).settings, "ok.a.test"), policy.Blocked)
		f.must(os.Remove(f.admin))
		contains(t, fmt.Sprint(only(t, second()).err), "the administrator's file is empty or gone")
	})
}

func TestWatchKeepsDenialsWhileAnEditorSaves(t *testing.T) {
	for name, vanish := range map[string]func(string) error{
		"truncate": func(path string) error { return os.Truncate(path, 0) },
		"rename":   func(path string) error { return os.Rename(path, path+"~") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.write(f.user, watchedSettings)
				second := watch(t, f.load())
				f.must(vanish(f.user))
				time.Sleep(2*pollInterval + time.Millisecond)
				f.write(f.user, watchedSettings+"\n")
				equal(t, decision(t, only(t, second()).settings, "ok.a.test"), policy.Allowed)

				f.must(vanish(f.user))
				s := only(t, second()).settings
				equal(t, decision(t, s, "no.a.test"), policy.Blocked)
				equal(t, decision(t, s, "ok.a.test"), policy.Deferred)
				contains(t, notices(s), "is empty or gone")

				f.write(f.user, "{}")
				equal(t, decision(t, only(t, second()).settings, "no.a.test"), policy.Deferred)
			})
		})
	}
}

func TestPinnedFileIsNotReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write(f.user, watchedSettings)
		s := f.load().Pinning(func(path string) bool { return path == f.user })
		equal(t, []bool{s.IsPinned(f.user), s.IsPinned(f.admin)}, []bool{true, false})
		second := watch(t, s)
		equal(t, second(), nil)

		f.write(f.user, `{"network": {"allowedDomains": ["*.a.test", "b.test"]}}`)
		contains(t, only(t, second()).notice, f.user+": the change to network.allowedDomains, network.deniedDomains waits", "keeps the rules that it started with")
		equal(t, second(), nil)

		f.write(f.admin, `{"network": {"deniedDomains": ["ok.a.test"]}}`)
		s = only(t, second()).settings
		equal(t, decision(t, s, "ok.a.test"), policy.Blocked)
		equal(t, decision(t, s, "no.a.test"), policy.Blocked)
		equal(t, decision(t, s, "b.test"), policy.Deferred)
	})
}

func TestEditOfTheRepositorysFileGetsANotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		second := watch(t, f.load())
		const denying = `{"filesystem": {"denyRead": ["s3cret"]}}`
		waits := f.repository + ": the change to filesystem.denyRead waits for the next run"
		for _, step := range [][2]string{
			{denying, waits},
			{"// why\n" + denying, ""},
			{"{}", f.repository + ": the change to filesystem.denyRead is undone"},
			{denying, waits},
			{`{"s3cret": 1}`, "config check"},
			{`{"s3cret": 2}`, ""},
		} {
			f.write(f.repository, step[0])
			if step[1] == "" {
				equal(t, second(), nil)
				continue
			}
			notice := only(t, second()).notice
			contains(t, notice, step[1])
			lacks(t, notice, "s3cret")
		}
	})
}
