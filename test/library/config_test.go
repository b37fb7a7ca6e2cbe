//go:build linux

package library_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func answering(answer egressbox.Answer) func(context.Context, egressbox.Question) egressbox.Answer {
	return func(context.Context, egressbox.Question) egressbox.Answer { return answer }
}

func TestWhoseSettingsCount(t *testing.T) {
	u, host := asUser(t), testnet.NewHost(t).Web()
	allowing := `{"network": {"allowedDomains": ["` + host.Name + `"]}}`
	denying := strings.Replace(allowing, "allowed", "denied", 1)
	want := func(reached bool, config egressbox.Config) {
		t.Helper()
		host.Forget()
		if output, err := shell(t, config, captured+host.Name); (output == testnet.Greeting) != reached || (err == nil) != reached {
			t.Errorf("want reached = %t, got %v: %s", reached, err, output)
		}
		if !reached {
			host.WantUntouched()
		}
	}
	u.WriteSettings(allowing)
	want(false, egressbox.Config{})
	want(true, egressbox.Config{UserSettings: true})
	want(false, egressbox.Config{UserSettings: true, Deny: []string{host.Name}})
	want(true, egressbox.Config{Settings: []byte("\ufeff// as saved on Windows\r\n" + allowing)})
	want(false, egressbox.Config{Settings: []byte(`{"network": {"strictAllowlist": true}}`), Allow: []string{host.Name}})

	u.WriteSettings("{ broken")
	t.Setenv("EGRESSBOX_SANDBOX", "full-access")
	want(false, egressbox.Config{})
	want(true, egressbox.Config{Allow: []string{host.Name}})

	for _, path := range []string{u.Path(".egressbox/sandbox.json"), "/etc/egressbox/sandbox.json"} {
		u.WriteFile(path, denying)
		want(false, egressbox.Config{Allow: []string{host.Name}, Approve: answering(approvals.Run)})
		must(t, os.Remove(path))
	}
}

func TestFaultySettingsNameTheirCause(t *testing.T) {
	asUser(t)
	for cause, config := range map[string]egressbox.Config{
		"Config.Settings:2": {Settings: []byte("{\n\"nets\": {}}")},
		"--allow":           {Allow: []string{"a b"}},
		"--preset":          {Presets: []string{"nmp"}},
		"working folder":    {Dir: "absent"},
	} {
		if _, err := egressbox.Start(t.Context(), config); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestGrants(t *testing.T) {
	u := asUser(t)
	u.WriteFile("~/notes/a", "note ")
	u.Mkdir("~/out")
	t.Setenv("MY_TOKEN", "secret ")
	const script = `cat ~/notes/a; printf %s "$MY_TOKEN$SET"; echo kept >~/out/f`
	if output, _ := shell(t, egressbox.Config{}, script); strings.Contains(output, "note ") || strings.Contains(output, "secret") || u.Exists("~/out/f") {
		t.Errorf("with no grant: %s", output)
	}
	output, err := shell(t, egressbox.Config{Read: []string{"../notes"}, Write: []string{"~/out"}, Env: []string{"MY_TOKEN", "SET=set"}}, script)
	if err != nil || output != "note secret set" || u.ReadFile("~/out/f") != "kept\n" {
		t.Errorf("with the grants: %v: %s", err, output)
	}
}

func TestSandboxesShareNoAnswerAndNoEvent(t *testing.T) {
	asUser(t)
	host := testnet.NewHost(t).Web()
	const count = 8
	var asked, running sync.WaitGroup
	asked.Add(count)
	for i := range count {
		answer, want := approvals.Run, "allowed approved"
		if i%2 == 1 {
			answer, want = approvals.Deny, "blocked declined"
		}
		var heard transcript
		box := start(t, egressbox.Config{
			Name: fmt.Sprint(i),
			Approve: func(_ context.Context, q egressbox.Question) egressbox.Answer {
				heard.add(q.Sandbox.ID + " asks as " + q.Sandbox.Name)
				asked.Done()
				asked.Wait() // all are alive at once
				return answer
			},
			OnEvent: func(e egressbox.Event) {
				if e.Port != 0 {
					heard.add(fmt.Sprintf("%s %s %s", e.Run, e.Decision, e.Reason))
				}
			},
		})
		running.Go(func() {
			err := box.Command(t.Context(), "sh", "-c", captured+host.Name+"; "+captured+host.Name).Run()
			first := fmt.Sprintf("%[1]s asks as %[2]d\n%[1]s %[3]s", box.ID(), i, want)
			rest, ok := strings.CutPrefix(heard.String(), first)
			// A host that was denied does not even resolve the second time.
			if ok = ok && (err == nil && rest == "\n"+box.ID()+" "+want || err != nil && rest == "" && answer == approvals.Deny); !ok {
				t.Errorf("sandbox %d ended with %v, and heard:\n%s", i, err, &heard)
			}
		})
	}
	running.Wait()
}

func TestAFaultyApproverAllowsNothing(t *testing.T) {
	asUser(t)
	host := testnet.NewHost(t).Web()
	for told, approve := range map[string]func(context.Context, egressbox.Question) egressbox.Answer{
		"":                 answering(""),
		`the answer "yes"`: answering("yes"),
		"panicked: oops":   func(context.Context, egressbox.Question) egressbox.Answer { panic("oops") },
	} {
		var notices transcript
		if output, err := shell(t, egressbox.Config{Approve: approve, OnNotice: notices.add}, captured+host.Name); err == nil || !strings.Contains(notices.String(), told) {
			t.Errorf("want %q, got %v, %s and:\n%s", told, err, output, &notices)
		}
	}
	host.WantUntouched()
}

func TestAnAnswerIsSavedOnlyInSettingsThatCount(t *testing.T) {
	u, host := asUser(t), testnet.NewHost(t).Web()
	var notices transcript
	config := egressbox.Config{Approve: answering(approvals.Save), OnNotice: notices.add}
	if _, err := shell(t, config, captured+host.Name); err != nil || u.Exists(u.SettingsFile) || !strings.Contains(notices.String(), "set Config.UserSettings") {
		t.Errorf("got %v and:\n%s", err, &notices)
	}
	config.UserSettings = true
	if _, err := shell(t, config, captured+host.Name); err != nil || !strings.Contains(u.ReadFile(u.SettingsFile), host.Name) {
		t.Errorf("got %v and:\n%s", err, &notices)
	}
}

func TestShellPassesTheCommandGate(t *testing.T) {
	u := asUser(t)
	u.WriteFile("work/file", "")
	const dangerous = "git reset --hard; rm -r work"
	if err := start(t, egressbox.Config{}).Shell(t.Context(), dangerous).Run(); !errors.Is(err, egressbox.ErrRefused) || !u.Exists("work") {
		t.Errorf("with no approver: %v", err)
	}
	if err := start(t, egressbox.Config{Approve: answering(approvals.Once)}).Shell(t.Context(), dangerous).Run(); err != nil || u.Exists("work") {
		t.Errorf("with an approver: %v", err)
	}
}

func TestAStalledReaderHoldsNoDecisionUp(t *testing.T) {
	asUser(t)
	host := testnet.NewHost(t).Web()
	resume := make(chan struct{})
	var events transcript
	cmd := start(t, egressbox.Config{Allow: []string{host.Name}, OnEvent: func(e egressbox.Event) {
		<-resume
		events.add(string(e.Decision))
	}}).Command(t.Context(), "sh", "-c", captured+"other.test; "+captured+host.Name)
	wantLine(t, startWithOutput(t, cmd), testnet.Greeting)
	close(resume)
	if err := cmd.Wait(); err != nil || !strings.HasPrefix(events.String(), "blocked") || !strings.HasSuffix(events.String(), "allowed") {
		t.Errorf("got %v and:\n%s", err, &events)
	}
}
