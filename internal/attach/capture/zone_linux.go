package capture

import (
	"bytes"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A sidecar and its apps ask the same resolver from the same address, and soon from a port that the other has just used.
// Conntrack would take the two for one exchange, and so redirect our look-up to ourselves, or drop the app's.

const ownZone uint16 = OwnMark >> 16

// setZone stands for "ct original zone set". The library writes a direction only with some other keys.
var setZone = &expr.Ct{Register: 1, SourceRegister: true, Key: expr.CtKeySRC, Direction: original}

// zoningChain keeps our own datagrams apart. The zone is theirs in one direction, so replies are found with no rule.
func zoningChain() chain {
	rule := all(markIs(OwnMark), netsetup.ProtocolIs(unix.IPPROTO_UDP), match{&expr.Immediate{Register: 1, Data: netsetup.Encode(ownZone)}, setZone})
	return chain{"own-zone", nftables.ChainTypeFilter, nftables.ChainHookOutput, *nftables.ChainPriorityRaw, []match{rule}}
}

// correctZones gives each setZone its real key.
func correctZones(batch []netlink.Message) {
	key := func(key expr.CtKey) []byte {
		start, _ := expr.MarshalExprData(unix.NFPROTO_INET, &expr.Ct{Register: 1, SourceRegister: true, Key: key}) // it is short enough
		return start
	}
	wanted := key(expr.CtKeyZONE)
	standIn := key(setZone.Key)[:len(wanted)]
	for i := range batch {
		batch[i].Data = bytes.ReplaceAll(batch[i].Data, standIn, wanted)
	}
}
