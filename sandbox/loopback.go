package sandbox

import (
	"crypto/rand"

	"github.com/egressbox/egressbox/bridge"
)

// openOnLoopback builds a sandbox that shares the host's network. prepare, if set, is called once the proxy has its port.
func openOnLoopback(backend Backend, plan Plan, options Options, prepare func(*Sandbox) error) (_ *Sandbox, err error) {
	box := newSandbox(backend, plan, options)
	if !options.NoProxy {
		if box.Network, err = bridge.Loopback(); err != nil {
			return nil, err
		}
		box.ProxyPassword = rand.Text()
		if prepare != nil {
			err = prepare(box)
		}
	}
	if err == nil && options.isCanceled() {
		err = errCanceled
	}
	if err == nil {
		box.process, err = startPlain()
	}
	if err != nil {
		if box.Network != nil {
			box.Network.Close()
		}
		return nil, err
	}
	return box, nil
}
