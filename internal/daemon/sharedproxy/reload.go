package sharedproxy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
)

var errStopped = errors.New("the shared proxy has stopped")

// A cause is why the files are read again.
type cause uint8

const (
	hangUp cause = iota // vouches for files that a sandbox could have written
	editedSettings
	editedSecret
)

// reload reads the files again, and tells the API how that went. After an error the rules have not changed.
func (c *clients) reload(why cause) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errStopped
	}
	if why != editedSecret {
		c.unreadable = c.readSettings(why)
	}
	err := cmp.Or(c.unreadable, c.applyWanted(why))
	c.server.Reloaded(err == nil)
	return err
}

func (c *clients) readSettings(why cause) error {
	if file := c.scope.Settings.Files.User; why != hangUp && c.scope.Request.Trust.CouldWrite(file) {
		return needsHangUp(file)
	}
	settings, err := c.wanted.Reload()
	if err == nil {
		c.wanted = settings
	}
	return err
}

func (c *clients) applyWanted(why cause) error {
	for path, asRead := range c.secrets {
		if why != hangUp && stampOf(path) != asRead && c.scope.Request.Trust.CouldWrite(path) {
			return needsHangUp(path)
		}
	}
	// The files of settings that fail are followed too: a new client's token may come after its entry.
	c.secrets = stamps{}
	err := c.apply(c.wanted)
	if err != nil && c.wanted != c.settings {
		_ = c.apply(c.settings) // A fault in an edit must not keep an old token alive.
	}
	return err
}

func needsHangUp(path string) error {
	return fmt.Errorf("%s lies in a folder that a sandbox could write; check it, and send SIGHUP to load it", path)
}

func (c *clients) secretsAsRead() stamps {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.secrets
}

// apply changes nothing if it fails.
func (c *clients) apply(settings *config.Settings) error {
	// A client that only has addresses is a gateway's, but still shows that not everyone is welcome.
	needsTokens := c.needsTokens || len(settings.Clients) > 0
	entries := withTokens(settings.Clients)
	if !needsTokens {
		entries = map[string]config.Client{anyone: {Profile: settings.Profile}}
	}
	plans, err := planner{settings, c.ownPorts, c.secrets}.planClients(entries)
	if err != nil {
		return err
	}
	before, after := *c.current.Load(), clientSet{}
	for name, plan := range plans {
		known := before[name].client
		if known == nil || known.identity != plan.identity {
			if known, err = c.start(name, plan); err != nil {
				after.closeAllBut(before)
				return aboutClient(name, err)
			}
		}
		after[name] = member{known, plan.tokens}
	}
	for name, kept := range after {
		if kept.egress.Broker != nil {
			kept.egress.Broker.Apply(plans[name].settings)
		}
		kept.egress.Apply(plans[name].rules)
	}
	c.current.Store(&after)
	before.closeAllBut(after)
	c.settings, c.needsTokens = settings, needsTokens
	c.announce(plans)
	return nil
}

func withTokens(all map[string]config.Client) map[string]config.Client {
	entries := maps.Clone(all)
	maps.DeleteFunc(entries, func(_ string, entry config.Client) bool { return entry.TokenFile == "" })
	return entries
}

// announce gives the notices that are new, and the API what is amiss.
func (c *clients) announce(plans map[string]plan) {
	notices, empty := slices.Clone(c.settings.Notices), []string{}
	for _, each := range plans {
		notices, empty = append(notices, each.notices...), append(empty, each.settings.EmptyPresets...)
	}
	notices = sortedSet(notices)
	for _, notice := range notices {
		if !slices.Contains(c.notices, notice) {
			c.notify(notice)
		}
	}
	c.notices = notices
	c.server.SetEmptyPresets(sortedSet(empty))
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
