package approvals

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

type shown struct {
	Question
	ctx    context.Context
	settle Settle
	giveUp chan error
}

// A person is an approver that the test speaks for.
type person struct {
	away  atomic.Bool
	shown chan shown
}

func newPerson() *person { return &person{shown: make(chan shown, 2*maxOpenQuestions)} }

func (p *person) Connected() bool { return !p.away.Load() }

func (p *person) Present(ctx context.Context, question Question, settle Settle) error {
	giveUp := make(chan error, 1)
	p.shown <- shown{question, ctx, settle, giveUp}
	select {
	case err := <-giveUp:
		return err
	case <-ctx.Done():
		return nil
	}
}

func target(text string) policy.Target {
	parsed, err := policy.ParseTarget(text, 0)
	if err != nil {
		panic(err)
	}
	return parsed
}

type fixture struct {
	*testing.T
	desk *Desk
	user *person
}

// withDesk also checks that no question ends unreported and that Close leaves no goroutine.
func withDesk(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int32
		user := newPerson()
		desk := NewDesk(Options{
			Approvers: []Approver{user},
			Asked:     func(Question) { open.Add(1) }, Ended: func(Outcome) { open.Add(-1) },
		})
		test(fixture{t, desk, user})
		if desk.Close(); open.Load() != 0 {
			t.Errorf("Asked was called %d times more than Ended", open.Load())
		}
	})
}

func (f fixture) connect(text string) <-chan policy.Verdict {
	verdict := make(chan policy.Verdict, 1)
	go func() { verdict <- f.desk.Decide(context.Background(), target(text)) }()
	synctest.Wait()
	return verdict
}

func (f fixture) answer(answer Answer) {
	f.Helper()
	if err := (<-f.user.shown).settle(answer); err != nil {
		f.Fatal(err)
	}
}

func want(t testing.TB, verdict policy.Verdict, summary string) {
	t.Helper()
	if got := fmt.Sprintf("%s/%s/%s", verdict.Decision, verdict.Reason, verdict.Rule); got != summary {
		t.Errorf("got %s, want %s", got, summary)
	}
}

const (
	deferred = "deferred/not_listed/"
	nobody   = "blocked/not_listed/"
	approved = "allowed/approved/"
	declined = "blocked/declined/"
)

func TestEachAnswerReleasesAllWhoWait(t *testing.T) {
	for answer, test := range map[Answer]struct{ now, later, saved string }{
		Once:        {approved, deferred, ""},
		Run:         {approved + "a.test", approved + "a.test", ""},
		Deny:        {declined + "a.test", declined + "a.test", ""},
		Save:        {approved + "a.test", deferred, "a.test false"},
		SaveProject: {approved + "a.test", deferred, "a.test true"},
		SaveDeny:    {declined + "a.test", deferred, "deny a.test"},
	} {
		withDesk(t, func(f fixture) {
			var saved string
			f.desk.options.Save = func(rule policy.Rule, forProject bool) error {
				saved = fmt.Sprint(rule, forProject)
				return nil
			}
			f.desk.options.SaveDeny = func(rule policy.Rule) error {
				saved = fmt.Sprint("deny ", rule)
				return nil
			}
			waiting := []<-chan policy.Verdict{f.connect("a.test:443"), f.connect("a.test:443"), f.connect("a.test:80")}
			f.answer(answer)
			for _, verdict := range waiting {
				want(f, <-verdict, test.now)
			}
			want(f, f.desk.Check(target("a.test:443")), test.later)
			want(f, f.desk.Check(target("a.test")), test.later)
			want(f, f.desk.Check(target("b.test:443")), deferred)
			if saved != test.saved || len(f.user.shown) != 0 {
				f.Errorf("%s: saved %q, and asked %d more questions", answer, saved, len(f.user.shown))
			}
		})
	}
}

func TestPortsAndHosts(t *testing.T) {
	withDesk(t, func(f fixture) {
		f.connect("a.test:22")
		f.answer(Deny)
		want(f, f.desk.Check(target("a.test")), deferred)
		web, database := f.connect("a.test:443"), f.connect("a.test:5432")
		f.answer(Run)
		want(f, <-web, approved+"a.test")
		want(f, <-database, approved+"a.test")
		want(f, f.desk.Check(target("a.test:22")), declined+"a.test:22")
		want(f, <-f.connect("b.test"), nobody)
		want(f, f.desk.Decide(f.Context(), policy.Target{Port: 443}), "blocked/invalid_host/")
	})
}

func TestAFailedSaveHoldsForTheRun(t *testing.T) {
	withDesk(t, func(f fixture) {
		var told string
		f.desk.options.Notify = func(line string) { told = line }
		f.desk.options.Save = func(policy.Rule, bool) error {
			time.Sleep(2 * defaultTimeout) // an answer given in time outlives the timeout
			return errors.New("disk\nfull")
		}
		verdict := f.connect("a.test:443")
		if err := (<-f.user.shown).settle(Save); !errors.Is(err, ErrNotSaved) || told != `a.test is allowed for this run, but was not saved: disk\nfull` {
			f.Errorf("got %v, and was told %q", err, told)
		}
		want(f, <-verdict, approved+"a.test")
		want(f, f.desk.Check(target("a.test:80")), approved+"a.test")

		verdict = f.connect("b.test:443")
		if err := (<-f.user.shown).settle(SaveDeny); !errors.Is(err, ErrNotSaved) || told != "b.test is denied for this run, but was not saved: there is no settings file to save it in" {
			f.Errorf("got %v, and was told %q", err, told)
		}
		want(f, <-verdict, declined+"b.test")
		want(f, f.desk.Check(target("b.test:80")), declined+"b.test")
	})
}

func TestTimeout(t *testing.T) {
	withDesk(t, func(f fixture) {
		want(f, <-f.connect("a.test:443"), "blocked/timeout/")
		question := <-f.user.shown
		if err := question.settle(Run); !errors.Is(err, ErrSettled) || !time.Now().Equal(question.ExpiresAt) {
			f.Errorf("a late answer got %v", err)
		}
		want(f, f.desk.Check(target("a.test:443")), deferred)
	})
}

func TestAQuestionOutlivesItsClient(t *testing.T) {
	withDesk(t, func(f fixture) {
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		want(f, f.desk.Decide(ctx, target("a.test:443")), "blocked/timeout/")
		f.answer(Run)
		want(f, <-f.connect("a.test:443"), approved+"a.test")
	})
}

func TestDenialAtOnceWithNobodyToAnswer(t *testing.T) {
	withDesk(t, func(f fixture) {
		var told []string
		absent, began := newPerson(), time.Now()
		absent.away.Store(true)
		f.desk.options.Approvers = append(f.desk.options.Approvers, absent)
		f.desk.options.Notify = func(line string) { told = append(told, line) }
		for range 2 {
			verdict := f.connect("a.test:443")
			<-absent.shown
			(<-f.user.shown).giveUp <- errors.New("broken")
			want(f, <-verdict, nobody)
		}
		f.user.away.Store(true)
		want(f, f.desk.Check(target("a.test")), nobody)
		want(f, <-f.connect("a.test:443"), nobody)
		if time.Since(began) != 0 || !slices.Equal(told, []string{"broken"}) {
			f.Errorf("waited %v, and was told %q", time.Since(began), told)
		}
	})
}

func TestTheReviewerGoesFirst(t *testing.T) {
	withDesk(t, func(f fixture) {
		reviewer := newPerson()
		f.desk.options.Reviewer = reviewer
		verdict := f.connect("a.test:443")
		_ = (<-reviewer.shown).settle(Once)
		want(f, <-verdict, approved)
		if verdict = f.connect("a.test:443"); len(f.user.shown) != 0 {
			f.Fatal("the user was asked before the reviewer passed")
		}
		(<-reviewer.shown).giveUp <- nil
		f.answer(Deny)
		want(f, <-verdict, declined+"a.test")
	})
}

func TestLimits(t *testing.T) {
	withDesk(t, func(f fixture) {
		for i := range maxOpenQuestions {
			f.connect(fmt.Sprintf("h%d.test:443", i))
		}
		want(f, <-f.connect("more.test:443"), "blocked/limit/")
		joined := f.connect("h0.test:443")
		for range maxOpenQuestions {
			f.answer(Run)
		}
		want(f, <-joined, approved+"h0.test")
		for i := maxOpenQuestions; i < maxRemembered; i++ {
			f.connect(fmt.Sprintf("h%d.test:443", i))
			f.answer(Deny)
		}
		want(f, <-f.connect("more.test:443"), "blocked/limit/")
	})
}

func TestRecheckReleasesOnlyWhatTheRulesDecide(t *testing.T) {
	withDesk(t, func(f fixture) {
		rules := map[policy.Target]policy.Verdict{}
		f.desk.options.Rules = func(target policy.Target) policy.Verdict { return rules[target] }
		secure, plain := f.connect("a.test:443"), f.connect("a.test:80")
		question := <-f.user.shown
		rules[target("a.test:443")] = policy.Verdict{Decision: policy.Allowed, Reason: policy.ReasonAllowlist}
		f.desk.Recheck()
		want(f, <-secure, "allowed/allowlist/")
		if synctest.Wait(); len(plain) != 0 || question.ctx.Err() != nil {
			f.Fatal("port 80 was released too")
		}
		rules[target("a.test:80")] = policy.Block(policy.ReasonDenylist)
		f.desk.Recheck()
		want(f, <-plain, "blocked/denylist/")
		want(f, <-f.connect("a.test:443"), "allowed/allowlist/")
		if question.ctx.Err() == nil || len(f.user.shown) != 0 {
			f.Error("a decided question is showing")
		}
	})
}

func TestConfirm(t *testing.T) {
	withDesk(t, func(f fixture) {
		command := Question{Kind: KindCommand, Command: "rm -rf ."}
		for answer, summary := range map[Answer]string{Once: approved, Deny: declined} {
			go func() {
				question := <-f.user.shown
				if err := question.settle(Run); !errors.Is(err, ErrBadAnswer) {
					f.Errorf("run got %v", err)
				}
				_ = question.settle(answer)
			}()
			want(f, f.desk.Confirm(f.Context(), command), summary)
		}
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		want(f, f.desk.Confirm(ctx, command), "blocked/timeout/")
		if err := (<-f.user.shown).settle(Once); !errors.Is(err, ErrSettled) {
			f.Errorf("an abandoned question got %v", err)
		}
		f.user.away.Store(true)
		want(f, f.desk.Confirm(f.Context(), command), nobody)
	})
}

func TestCloseRefusesAtOnce(t *testing.T) {
	withDesk(t, func(f fixture) {
		verdict, began := f.connect("a.test:443"), time.Now()
		f.desk.Close()
		want(f, <-verdict, nobody)
		want(f, <-f.connect("b.test:443"), nobody)
		if time.Since(began) != 0 {
			f.Error("Close waited")
		}
	})
}
