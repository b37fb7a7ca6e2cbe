package config

import (
	"fmt"
	"net/netip"
	"strings"
)

func clientShape() shape[Client] {
	checked := refined(record(
		optional("tokenFile", hostFileShape(someText()), func(c *Client) *string { return &c.TokenFile }),
		optional("addresses", filled(listOf(parsed(parseSourceRange))), func(c *Client) *[]netip.Prefix { return &c.Addresses }),
		optional("profile", plainText(), func(c *Client) *string { return &c.Profile }),
	), func(n node, client Client) (Client, error) {
		if client.TokenFile == "" && len(client.Addresses) == 0 {
			return client, n.errorf(`nothing says who this client is; give it "tokenFile" for the shared proxy, or "addresses" for a gateway`)
		}
		return client, nil
	})
	fields := checked.schema
	checked.schema = func() *schema {
		described := fields()
		described.AnyOf = []*schema{{Required: []string{"tokenFile"}}, {Required: []string{"addresses"}}}
		return described
	}
	return checked
}

func parseSourceRange(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	switch {
	case err != nil:
		return prefix, fmt.Errorf(`%.80q is not an address or a range, such as "192.0.2.7" or "192.0.2.0/24"`, text)
	case prefix.Addr().Is4In6():
		return prefix, fmt.Errorf("%q would match no client; write it as IPv4", text)
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("%q could mean one address or many; write %q or %q", text, prefix.Addr(), prefix.Masked())
	}
	return prefix, nil
}

func (m *merger) checkClients() error {
	owners := map[netip.Prefix]string{}
	for _, name := range sortedKeys(m.Clients) {
		client, source := m.Clients[name], m.sources[itemKey("clients", name)]
		if err := m.passOver(m.inputs.checkProfile(Sourced[string]{client.Profile, source})); err != nil {
			return err
		}
		for _, prefix := range client.Addresses {
			if other, taken := owners[prefix]; taken && other != name {
				if err := m.passOver(errorAt(source, "clients %q and %q both list %s; leave it to one of them", other, name, prefix)); err != nil {
					return err
				}
			}
			owners[prefix] = name
		}
	}
	return nil
}
