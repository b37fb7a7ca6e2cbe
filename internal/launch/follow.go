package launch

import (
	"context"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// A follower keeps a running command's network rules in step with the settings files.
type follower struct {
	process *Process

	mu       sync.Mutex // held across a reload
	settings *config.Settings
}

// start follows the files until the command ends.
func (f *follower) start() {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		f.process.Settings.Watch(ctx, func(_ *config.Settings, err error) {
			// Reading again, under the lock, keeps this from undoing a save that has just been made.
			if err == nil {
				err = f.reload()
			}
			if err != nil {
				f.process.warn("keeping the last good rules: " + err.Error())
			}
		})
	})
	f.process.atExit(func() {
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
	f.process.egress.Apply(settings.Network.Policy)
	for _, notice := range settings.Notices {
		if !slices.Contains(f.settings.Notices, notice) {
			f.process.warn(notice)
		}
	}
	f.settings = settings
	return nil
}

// save returns once the rule is in the user's file and in force.
func (f *follower) save(rule policy.Rule, forProject bool) error {
	if err := f.process.SaveRule(rule, forProject); err != nil {
		return err
	}
	return f.reload()
}
