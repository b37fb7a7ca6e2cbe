package launch

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/policy"
)

// A follower keeps a sandbox in step with the settings files, and says where it cannot.
type follower struct {
	sandbox *Sandbox

	mu       sync.Mutex // held across a reload
	settings *config.Settings
	// lags are the warnings that hold at the moment, and have been given.
	lags []string
}

// start follows the files until the sandbox ends.
func (f *follower) start() {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		f.sandbox.Settings.Watch(ctx, func(_ *config.Settings, err error) {
			// Reading again, under the lock, keeps this from undoing a save that has just been made.
			if err == nil {
				err = f.reload()
			}
			if err != nil {
				f.sandbox.warn("keeping the last good rules: " + err.Error())
			}
		}, func(notice string) { f.sandbox.warn(notice) })
	})
	f.sandbox.atExit(func() {
		stop()
		watching.Wait()
	})
}

func (f *follower) reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	settings, err := f.settings.Reload()
	if err != nil {
		return err
	}
	s := f.sandbox
	var lags []string
	if s.egress != nil {
		lags = s.egress.Follow(settings, s.Project.Remotes)
	}
	if s.egress != nil && s.view != nil {
		lags = append(lags, localhostLags(s.Settings.Network.Policy, settings.Network.Policy, !s.hasOwnNetwork())...)
	}
	s.warn(s.Settings.Unfollowed(f.settings, settings, s.egress != nil)...)
	given := slices.Concat(f.settings.Notices, f.lags)
	for _, notice := range slices.Concat(settings.Notices, lags) {
		if !slices.Contains(given, notice) {
			s.warn(notice)
		}
	}
	f.settings, f.lags = settings, lags
	return nil
}

// localhostLags words what follows from the ports that lead to the host being fixed at
// launch. Where connections to them are direct, no proxy can close them either.
func localhostLags(atLaunch, now policy.Settings, areDirect bool) (warnings []string) {
	fixed := egress.HostPorts(atLaunch)
	for _, rule := range now.Allow {
		first, last, ok := rule.LocalhostPorts()
		if ok && now.Mode != policy.Off && !slices.ContainsFunc(fixed, func(ports bridge.PortRange) bool { return ports.First <= first && last <= ports.Last }) {
			warnings = append(warnings, fmt.Sprintf("%s: until the next run, %s in network.allowedDomains works only by the name %s", rule.Source, rule, policy.HostAlias))
		}
	}
	if !areDirect || len(fixed) == 0 {
		return warnings
	}
	localhost, _ := policy.ParseHost("localhost") // it is a constant
	before, after := policy.Compile(atLaunch), policy.Compile(now)
	var open []string
	for _, ports := range fixed {
		for port := int(ports.First); port <= int(ports.Last); port++ {
			if target := (policy.Target{Host: localhost, Port: uint16(port)}); before.Check(target).Allows() && !after.Check(target).Allows() {
				open = append(open, strconv.Itoa(port))
			}
		}
	}
	if len(open) > 0 {
		warnings = append(warnings, "the network rules no longer allow localhost:"+strings.Join(open, ",")+", but on macOS the command can reach that until the next run")
	}
	return warnings
}

// save returns once the rule is in the user's file and in force.
func (f *follower) save(rule policy.Rule, forProject bool) error {
	if err := f.sandbox.SaveRule(rule, forProject); err != nil {
		return err
	}
	return f.reload()
}

func (f *follower) saveDeny(rule policy.Rule) error {
	if err := f.sandbox.SaveDenyRule(rule); err != nil {
		return err
	}
	return f.reload()
}
