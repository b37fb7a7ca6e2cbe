package packagetool

import (
	"encoding/xml"
	"net/netip"
	"strconv"
)

// WithMavenProxy adds the sandbox's proxy to a settings.xml that has none, as a copy made by [Read] does not.
func WithMavenProxy(settings []byte, address netip.AddrPort, password string) ([]byte, error) {
	var root element
	if err := xml.Unmarshal(settings, &root); err != nil {
		return nil, err
	}
	var trim func(*element)
	trim = func(e *element) {
		for _, child := range e.Children {
			e.Text = "" // the indentation
			trim(child)
		}
	}
	trim(&root)
	// Maven uses a proxy for http for https too. Its port cannot come from a variable.
	root.Children = append(root.Children, newElement("proxies", "", newElement("proxy", "",
		newElement("id", "egressbox"), newElement("protocol", "http"),
		newElement("host", address.Addr().String()), newElement("port", strconv.Itoa(int(address.Port()))),
		newElement("username", "egressbox"), newElement("password", password),
		newElement("nonProxyHosts", "localhost|127.0.0.1"))))
	content, err := xml.MarshalIndent(root, "", "  ")
	return append(content, '\n'), err
}
