//go:build !linux

package dirwatch

import (
	"errors"
	"sync/atomic"
)

// A Watcher works only on Linux.
type Watcher struct{}

// New fails.
func New(Changes, func()) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Add fails.
func (*Watcher) Add(string, ...string) error { return errors.ErrUnsupported }

// Note fails.
func (*Watcher) Note(string, string, *atomic.Bool) error { return errors.ErrUnsupported }

// Close does nothing.
func (*Watcher) Close() {}
