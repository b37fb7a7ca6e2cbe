package capture

import (
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The names are kept in a set that no rule reads, so that they last exactly as long as the rules do.
func nameSet(table *nftables.Table) *nftables.Set {
	return &nftables.Set{Table: table, Name: "names", KeyType: nftables.MustConcatSetType(nftables.TypeIP6Addr, nftables.TypeIPAddr)}
}

// AddName is for after [Network.Install].
func (n *Network) AddName(name Name) error {
	client, address := name.Client.As16(), name.Address.As4()
	return n.commit(func(builder *nftables.Conn) error {
		return builder.SetAddElements(nameSet(n.table), []nftables.SetElement{{Key: append(client[:], address[:]...), Comment: name.Host}})
	})
}

// Names returns those of every earlier process too.
func (n *Network) Names() (names []Name, _ error) {
	const headLength, keyLength = 4, 16 + 4
	request := nftMessage(unix.NFT_MSG_GETSETELEM, netlink.Dump,
		textAttribute(unix.NFTA_SET_ELEM_LIST_TABLE, n.table.Name), textAttribute(unix.NFTA_SET_ELEM_LIST_SET, nameSet(n.table).Name))
	err := n.netfilter([]netlink.Message{request}, func(data []byte) {
		elements, _ := netlink.UnmarshalAttributes(attributesOf(data[headLength:])[unix.NFTA_SET_ELEM_LIST_ELEMENTS]) // the kernel wrote it
		for _, element := range elements {
			fields := attributesOf(element.Data)
			host, _ := userdata.GetString(fields[unix.NFTA_SET_ELEM_USERDATA], userdata.NFTNL_UDATA_SET_ELEM_COMMENT)
			if key := attributesOf(fields[unix.NFTA_SET_ELEM_KEY])[unix.NFTA_DATA_VALUE]; len(key) == keyLength {
				names = append(names, Name{netip.AddrFrom16([16]byte(key)).Unmap(), netip.AddrFrom4([4]byte(key[16:])), host})
			}
		}
	})
	return names, err
}
