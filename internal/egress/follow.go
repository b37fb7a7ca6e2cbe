package egress

import (
	"context"
	"errors"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// Follow keeps the network rules in step with the settings files until ctx ends.
func (e *Egress) Follow(ctx context.Context) {
	e.options.Settings.Watch(ctx, func(_ *config.Settings, err error) {
		// Reading again, under the lock, keeps this from undoing a save that has just been made.
		if err == nil {
			err = e.reload()
		}
		if err != nil {
			e.options.Notify("keeping the last good rules: " + err.Error())
		}
	})
}

func (e *Egress) reload() error {
	if e.options.Reload != nil {
		return e.options.Reload()
	}
	e.reloading.Lock()
	defer e.reloading.Unlock()
	settings, err := e.settings.Reload()
	if err != nil {
		return err
	}
	for _, notice := range settings.Notices {
		if !slices.Contains(e.settings.Notices, notice) {
			e.options.Notify(notice)
		}
	}
	e.settings = settings
	e.Apply(settings.Network.Policy)
	return nil
}

// Apply puts rules in force, and ends what they no longer allow.
func (e *Egress) Apply(rules policy.Settings) {
	e.decider.replace(rules)
	e.decider.desk.Recheck()
	if running := e.proxy.Load(); running != nil {
		running.Recheck()
	}
}

// save returns once the rule is in the user's file and in force.
func (e *Egress) save(rule policy.Rule, forProject bool) error {
	if e.options.NoSaving != nil {
		return e.options.NoSaving
	}
	project := ""
	if forProject {
		if project = e.options.Sandbox.Project; project == "" {
			return errors.New("there is no project to save it for")
		}
	}
	editor := config.Editor{Dirs: e.options.Dirs, File: e.options.Settings.Files.User}
	if _, err := editor.Allow(rule, project); err != nil {
		return err
	}
	return e.reload()
}
