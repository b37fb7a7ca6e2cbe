package policy

import (
	"cmp"
	"context"
	"net/netip"
	"time"
)

// A Decision is what becomes of a connection or a look-up. Only [Allowed] lets
// anything through, so the zero value refuses.
type Decision string

// The decisions.
const (
	Allowed  Decision = "allowed"
	Blocked  Decision = "blocked"
	Deferred Decision = "deferred" // no rule decides; an approver may
)

// A Reason says why a decision was taken.
type Reason string

// The reasons, the same in the log, the metrics and the API.
const (
	ReasonAllowlist      Reason = "allowlist"
	ReasonApproved       Reason = "approved"
	ReasonOpen           Reason = "open"
	ReasonNotListed      Reason = "not_listed"
	ReasonDenylist       Reason = "denylist"
	ReasonDeclined       Reason = "declined"
	ReasonTimeout        Reason = "timeout"
	ReasonPrivateAddress Reason = "private_address"
	ReasonNameMismatch   Reason = "name_mismatch"
	ReasonInvalidHost    Reason = "invalid_host"
	ReasonNetworkOff     Reason = "network_off"
	ReasonLimit          Reason = "limit"
	ReasonRequestRule    Reason = "request_rule"
	ReasonWrongToken     Reason = "wrong_token"
	ReasonNotTCP         Reason = "not_tcp"
)

// A Verdict is a decision and its reason.
type Verdict struct {
	Decision Decision `json:"decision"`
	Reason   Reason   `json:"reason"`
	// Rule is the rule that decided. It is empty when none did, which includes
	// an approval that holds only for the connections that waited for it.
	Rule string `json:"rule"`
	// Source is where the rule was written. It may name the host's files, so it
	// is never shown to a sandbox.
	Source string `json:"source,omitempty"`
	// Approver says who answered, if a question decided: the way that the answer came,
	// such as "webhook", and after a colon any name that came with it. No sandbox is shown it.
	Approver string `json:"approver,omitempty"`
	// Explanation is the approver's reason, on one printable line. A refused client is told it.
	Explanation string `json:"explanation,omitempty"`
}

// Block returns a refusal that no rule stands behind.
func Block(reason Reason) Verdict { return Verdict{Decision: Blocked, Reason: reason} }

// Allows reports whether v lets the traffic through.
func (v Verdict) Allows() bool { return v.Decision == Allowed }

// A Decider judges traffic. Its methods are safe for concurrent use.
type Decider interface {
	// Check answers at once and asks nobody. It returns Deferred if Decide
	// might still allow the target.
	Check(Target) Verdict
	// Decide returns Allowed or Blocked, and may wait for an approver.
	Decide(context.Context, Target) Verdict
	// CheckAddress judges an address before an allowed target is dialled there.
	CheckAddress(Target, Address) Verdict
}

// Via is the way by which traffic came in.
type Via string

// The ways in.
const (
	ViaHTTP        Via = "http"
	ViaConnect     Via = "connect"
	ViaSOCKS       Via = "socks"
	ViaTransparent Via = "transparent"
	ViaDNS         Via = "dns"
	ViaUDP         Via = "udp" // a datagram, which is never carried
)

// An Event records one decision. The log, the notices and the metrics are all
// views of events.
type Event struct {
	Time time.Time `json:"time"`
	// Run is the sandbox's id, or the client's name on a shared proxy.
	Run string `json:"run"`
	// Name is the sandbox's, if it was given one.
	Name string `json:"name,omitempty"`
	// Peer is the client's address, where one proxy or gateway serves many.
	Peer netip.Addr `json:"peer,omitzero"`
	Via  Via        `json:"via"`
	Host Host       `json:"host"` // zero if the client sent no valid host
	Port uint16     `json:"port"` // 0 for a look-up
	// Tried is the other name that was used inside a connection, for [ReasonNameMismatch].
	Tried Host `json:"tried,omitzero"`
	// Expansion marks the look-up of a name that a client's search list seems to have made, and that does not exist.
	Expansion bool `json:"expansion,omitempty"`
	Verdict
	// Detail is a short phrase in printable ASCII, such as the address or the
	// name that was refused. It never holds a header's value or a URL's query.
	Detail string `json:"detail,omitempty"`
	// Process is behind what was not allowed, if it was found, and Program is its name.
	// The log keeps only the name.
	Program string   `json:"program,omitempty"`
	Process *Process `json:"process,omitempty"`
}

// Target returns where the traffic was going.
func (e Event) Target() Target { return Target{Host: e.Host, Port: e.Port} }

// Wanted is [Event.Target], with the name that was tried in place of the connection's own.
func (e Event) Wanted() Target { return Target{Host: cmp.Or(e.Tried, e.Host), Port: e.Port} }

// IsUnlisted reports whether only the open network let this through, so that the same rules would block it in a filtered one.
func (e Event) IsUnlisted() bool { return e.Allows() && e.Reason == ReasonOpen && !e.Expansion }
