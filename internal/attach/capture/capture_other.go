//go:build !linux

package capture

import (
	"context"
	"errors"

	"github.com/egressbox/egressbox/internal/procscan"
)

// A Network cannot be had on this system.
type Network struct{ Warnings []string }

var errLinuxOnly = errors.New("attach works only on Linux; run it inside the virtual machine that holds the containers")

// Open fails.
func Open(Target) (*Network, error) { return nil, errLinuxOnly }

// IsFiltering fails.
func IsFiltering(Target) (bool, error) { return false, errLinuxOnly }

func (*Network) Install([]PortRange) (*Sockets, error) { return nil, errLinuxOnly }
func (*Network) Remove() (bool, error)                 { return false, errLinuxOnly }
func (*Network) Names() ([]Name, error)                { return nil, errLinuxOnly }
func (*Network) AddName(Name) error                    { return errLinuxOnly }
func (*Network) Wait(context.Context, func()) error    { return errLinuxOnly }
func (*Network) Namer() *procscan.Namer                { return nil }
func (*Network) Close()                                {}
