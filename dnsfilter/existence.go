package dnsfilter

import (
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/egressbox/egressbox/internal/hostlookup"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxCachedNames = 4096 // a full cache is emptied
	existsFor      = 30 * time.Second
	// missingFor is short, because people wait for a new name by polling it.
	missingFor = 2 * time.Second
)

// An existenceCache remembers which names exist. It keeps no failures.
type existenceCache struct {
	flights singleflight.Group
	mu      sync.Mutex
	entries map[policy.Host]existence
}

type existence struct {
	exists bool
	until  time.Time
}

func (c *existenceCache) get(host policy.Host) (exists, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[host]
	return entry.exists, time.Now().Before(entry.until)
}

func (c *existenceCache) put(host policy.Host, exists bool, lifetime time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || len(c.entries) >= maxCachedNames {
		c.entries = map[policy.Host]existence{}
	}
	c.entries[host] = existence{exists, time.Now().Add(lifetime)}
}

// find asks the resolver once, however many queries wait for the name.
func (c *existenceCache) find(host policy.Host, resolve func() error) (bool, error) {
	found, err, _ := c.flights.Do(host.String(), func() (any, error) {
		if exists, known := c.get(host); known {
			return exists, nil
		}
		if err := resolve(); hostlookup.IsNotFound(err) {
			c.put(host, false, missingFor)
			return false, nil
		} else if err != nil {
			return false, err
		}
		c.put(host, true, existsFor)
		return true, nil
	})
	return found == true, err
}
