//go:build !linux

package dirwatch

import "errors"

// A Watcher works only on Linux.
type Watcher struct{}

// New fails.
func New(Changes, func()) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Add fails.
func (*Watcher) Add(string, ...string) error { return errors.ErrUnsupported }

// Close does nothing.
func (*Watcher) Close() {}
