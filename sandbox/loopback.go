package sandbox

import (
	"crypto/rand"

	"github.com/egressbox/egressbox/bridge"
)

// A wrapper returns the words to put before the command, given the proxy's port.
type wrapper func(proxyPort uint16) ([]string, error)

// startOnLoopback starts a command that shares the host's network.
func startOnLoopback(backend Backend, plan Plan, options Options, wrap wrapper) (_ *Sandbox, err error) {
	box := &Sandbox{Backend: backend}
	var prefix []string
	if !options.NoProxy {
		if box.Network, err = bridge.Loopback(); err != nil {
			return nil, err
		}
		box.ProxyPassword = rand.Text()
		if wrap != nil {
			prefix, err = wrap(box.Network.ProxyAddr.Port())
		}
	}
	if err == nil && options.isCanceled() {
		err = errCanceled
	}
	if err == nil {
		plan.Env = box.environment(plan, options)
		box.process, err = startPlain(prefix, plan, options)
	}
	if err != nil {
		if box.Network != nil {
			box.Network.Close()
		}
		return nil, err
	}
	return box, nil
}
