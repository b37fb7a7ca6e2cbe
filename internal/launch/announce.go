package launch

import (
	"errors"
	"os"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// announce says which protections the command runs without.
func (p *Process) announce() {
	box := p.box
	if box.Backend == sandbox.App {
		return
	}
	p.detail("sandbox on (" + string(box.Backend) + ")")
	switch {
	case errors.Is(box.PassedOver, os.ErrDeadlineExceeded):
		p.warn("bwrap hangs, so the built-in launcher is used; --backend builtin skips the wait")
	case box.PassedOver != nil:
		p.detail("bwrap was passed over: " + box.PassedOver.Error())
	}
	if box.Network.HasOwnLoopback() && box.Network.CaptureErr != nil {
		p.warn("only programs that obey the proxy variables have a network, because capture is off: " + box.Network.CaptureErr.Error())
		if len(hostPorts(p.Settings.Network.Policy)) > 0 {
			p.warn("without capture, a localhost rule works only as " + policy.HostAlias + ":PORT")
		}
	}
	if network := p.Settings.Network; box.Backend == sandbox.Seatbelt && (network.AllowLocalBinding || len(network.Publish) > 0) {
		p.warn("macOS cannot keep a server to 127.0.0.1: if the command listens on all addresses, other machines can reach it, unfiltered")
	}
	if box.Backend == sandbox.Seatbelt && p.Settings.Isolation.AllowTrustService {
		p.warn("isolation.allowTrustService is set, so a certificate can make macOS fetch an address outside the proxy")
	}
	for _, gap := range box.Gaps {
		switch {
		case gap.Layer != sandbox.LayerSockets:
			p.warn(gap.Cause)
		case p.Settings.Network.AllowAllUnixSockets:
		case p.Settings.Isolation.AllowNestedNamespaces:
			p.warn("the host's Unix sockets in readable folders are open: " + gap.Cause)
		default:
			// True of every run on this kernel, so it is doctor's to say.
			p.detail("the host's Unix sockets in readable folders are open: " + gap.Cause)
		}
	}
}
