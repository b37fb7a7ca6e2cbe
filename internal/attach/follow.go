package attach

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// follow keeps the clients in step with the settings files.
func (f *Filter) follow() {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	f.stopFollowing = func() { stop(); watching.Wait() }
	first := f.settings
	watching.Go(func() {
		first.Watch(ctx, func(_ *config.Settings, err error) {
			if err == nil {
				err = f.reload()
			}
			if f.options.Reloaded != nil {
				f.options.Reloaded(err == nil)
			}
			if err != nil {
				f.options.Notify("keeping the last good rules: " + err.Error())
			}
		}, f.options.Notify)
	})
}

// reload changes nothing if it fails.
func (f *Filter) reload() error {
	f.reloading.Lock()
	defer f.reloading.Unlock()
	settings, err := f.settings.Reload()
	if err != nil {
		return err
	}
	next, err := newPlan(settings, f.isGateway())
	if err != nil {
		return err
	}
	// No edit opens a gateway to strangers.
	next.refusesStrangers = next.refusesStrangers || f.plan.refusesStrangers
	lines := next.notices
	for name, before := range f.plan.profiles {
		if now := next.profiles[name]; now != nil {
			now.atStart = before.atStart
			for _, line := range now.atStart.Unfollowed(before.settings, now.settings, true) {
				f.options.Notify(line)
			}
		}
	}
	f.mu.Lock()
	f.settings, f.plan = settings, next
	clients := slices.Collect(maps.Values(f.clients))
	f.mu.Unlock()
	for _, c := range clients {
		if warnings, isKept := c.follow(next.roleOf(c.source)); isKept {
			lines = append(lines, warnings...)
		} else {
			f.forget(c)
			c.close()
		}
	}
	f.tellOnce(lines)
	return nil
}

// follow reports false if the client has become another, which starts afresh.
func (c *client) follow(now role) (warnings []string, isKept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.source.IsValid() && !c.isSameAs(now):
		return nil, false
	case c.closed || c.egress == nil || now.profile == nil:
	case c.hasGap || c.egress.Broker != nil || broker.Needed(now.profile.settings):
		c.hasGap = true
		return c.egress.Follow(now.profile.settings, func() []string { return nil }), true
	default:
		c.egress.Apply(now.profile.rules) // compiled once for all
	}
	return nil, true
}

// tellOnce leaves out what an earlier reading of the settings said too.
func (f *Filter) tellOnce(lines []string) {
	for _, line := range lines {
		if !f.told[line] {
			f.told[line] = true
			f.options.Notify(line)
		}
	}
}

// allow saves an allow rule. A profile stands for a run's project.
func (f *Filter) allow(rule policy.Rule, forProfile bool, profile string) error {
	return f.save(func() error {
		switch {
		case !forProfile:
			return f.scope.SaveRule(rule, false)
		case profile == "":
			return errors.New("this client has no profile to save it in; give attach --profile")
		}
		return f.scope.SaveToProfile(rule, profile)
	})
}

func (f *Filter) deny(rule policy.Rule) error {
	return f.save(func() error { return f.scope.SaveDenyRule(rule) })
}

// save returns once the edit is in the user's file and in force.
func (f *Filter) save(edit func() error) error {
	if file := f.scope.Settings.Files.User; f.scope.Request.Trust.CouldWrite(file) {
		return errors.New(file + " lies in a folder that a sandbox could write, so its edits are not followed")
	}
	if err := edit(); err != nil {
		return err
	}
	return f.reload()
}
