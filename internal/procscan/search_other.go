//go:build !linux

package procscan

import "github.com/egressbox/egressbox/policy"

func (*Finder) search(uint64) (pid int, found bool) { return 0, false }

func (*Finder) behind(func() (uint64, error)) *policy.Process { return nil }
