package launch

import (
	"errors"
	"os"

	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

const lateSockets = "a Unix socket that the host binds in a readable folder during the run is open: "

// announce says which protections the commands run without.
func (s *Sandbox) announce() {
	box := s.box
	if box.Backend == sandbox.App {
		return
	}
	s.detail("sandbox on (" + string(box.Backend) + ")")
	switch {
	case errors.Is(box.PassedOver, os.ErrDeadlineExceeded):
		s.warn("bwrap hangs, so the built-in launcher is used; --backend builtin skips the wait")
	case box.PassedOver != nil:
		s.detail("bwrap was passed over: " + box.PassedOver.Error())
	}
	if box.Network.HasOwnLoopback() && box.Network.CaptureErr != nil {
		s.warn("only programs that obey the proxy variables have a network, because capture is off: " + box.Network.CaptureErr.Error() +
			"; `egressbox doctor` gives the fix")
		if len(egress.HostPorts(s.Settings.Network.Policy)) > 0 {
			s.warn("without capture, a localhost rule works only as " + policy.HostAlias + ":PORT")
		}
	}
	if box.Network.RefusedErr != nil {
		s.detail("UDP is refused, but is neither logged nor counted: " + box.Network.RefusedErr.Error())
	}
	if network := s.Settings.Network; box.Backend == sandbox.Seatbelt && (network.AllowLocalBinding || len(network.Publish) > 0) {
		s.warn("macOS cannot keep a server to 127.0.0.1: if the command listens on all addresses, other machines can reach it, unfiltered")
	}
	if box.Backend == sandbox.Seatbelt && s.Settings.Isolation.AllowTrustService {
		s.warn("isolation.allowTrustService is set, so a certificate can make macOS fetch an address outside the proxy")
	}
	if box.Backend == sandbox.Seatbelt && s.Settings.Isolation.AllowFileEvents {
		s.warn("isolation.allowFileEvents is set, so the command may learn the names of files that change outside what it can read")
	}
	for _, gap := range box.Gaps {
		switch {
		case gap.Layer != sandbox.LayerSockets:
			s.warn(gap.Cause)
		case s.Settings.Network.AllowAllUnixSockets:
		case s.Settings.Isolation.AllowNestedNamespaces:
			s.warn(lateSockets + gap.Cause)
		default:
			// True of every run on this kernel, so it is doctor's to say.
			s.detail(lateSockets + gap.Cause)
		}
	}
}
