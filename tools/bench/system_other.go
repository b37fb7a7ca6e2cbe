//go:build !linux

package main

import (
	"errors"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

var errNeedsLinux = errors.New("the benchmark needs Linux")

func keepOuterProc() error         { return errNeedsLinux }
func outerPid(int) (string, error) { return "", errNeedsLinux }
func prepareNetwork() error        { return errNeedsLinux }

func processorTimeOf(int) (time.Duration, error) { return 0, errNeedsLinux }

type network struct{}

func (network) do(func() error) error { return errNeedsLinux }

func (*session) makeNetworks(testnet.T, way) (machine, clients network, _ error) {
	return machine, clients, errNeedsLinux
}
