package audit

import "github.com/egressbox/egressbox/policy"

// ViaCommand marks the line for an approver's answer about a command. Only the log has such
// events: they are not traffic, so they count as no block and call for no rule.
const ViaCommand policy.Via = "command"
