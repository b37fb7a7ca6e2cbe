package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/egressbox/egressbox/policy"
)

// RFC 1928 and, for passwords, RFC 1929.
const (
	socksVersion    = 5
	passwordVersion = 1
	socksConnect    = 1
	socksAssociate  = 3

	methodNone     = 0
	methodPassword = 2
	methodRefused  = 0xff

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	socksSucceeded   = 0
	socksFailed      = 1
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksRefused     = 5
	socksBadCommand  = 7
	socksBadAddress  = 8
)

var (
	errNotSOCKS    = errors.New("it does not speak SOCKS5")
	errAddressType = errors.New("unknown SOCKS5 address type")
)

func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0}
}

func (r *refusal) socksCode() byte {
	switch {
	case r.verdict.Reason == policy.ReasonLimit:
		return socksFailed
	case r.verdict.Decision == policy.Blocked:
		return socksNotAllowed
	case r.code == "connection_refused":
		return socksRefused
	}
	return socksUnreachable
}

func (s *server) serveSOCKS(c *client) {
	c.via = policy.ViaSOCKS
	p, rejection, err := s.authenticateSOCKS(c)
	if err != nil {
		c.failHandshake(err)
		return
	}
	if p == nil {
		c.replyAndClose(rejection)
		return
	}
	switch command, authority, err := readSOCKSMessage(&c.bufferedConn); {
	case errors.Is(err, errAddressType):
		c.replyAndClose(socksReply(socksBadAddress))
	case err != nil:
		c.failHandshake(err)
	case command == socksAssociate:
		// The address in the request is the client's own.
		p.server.emit(c, policy.ViaUDP, policy.Target{}, policy.Block(policy.ReasonNotTCP), "SOCKS5 UDP ASSOCIATE")
		fallthrough
	case command != socksConnect:
		c.replyAndClose(socksReply(socksBadCommand))
	default:
		c.endHandshake()
		if refused := p.serveTunnel(c, authority, socksReply(socksSucceeded)); refused != nil {
			c.replyAndClose(socksReply(refused.socksCode()))
		}
	}
}

// authenticateSOCKS returns the client's proxy, or else the reply that rejects it.
func (s *server) authenticateSOCKS(c *client) (p *Proxy, rejection []byte, err error) {
	c.take(1)
	methods, err := readCounted(&c.bufferedConn)
	if err != nil {
		return nil, nil, err
	}
	// Some clients offer a password without having one, so none is tried first.
	if bytes.IndexByte(methods, methodNone) >= 0 {
		if p = c.authenticate("", ""); p != nil {
			_, err = c.Write([]byte{socksVersion, methodNone})
			return p, nil, err
		}
	}
	if bytes.IndexByte(methods, methodPassword) < 0 {
		return nil, []byte{socksVersion, methodRefused}, nil
	}
	if _, err = c.Write([]byte{socksVersion, methodPassword}); err != nil {
		return nil, nil, err
	}
	user, password, err := readPassword(&c.bufferedConn)
	if err != nil {
		return nil, nil, err
	}
	if p = c.authenticate(user, password); p == nil {
		return nil, []byte{passwordVersion, socksFailed}, nil
	}
	_, err = c.Write([]byte{passwordVersion, socksSucceeded})
	return p, nil, err
}

func readPassword(from *bufferedConn) (user, password string, err error) {
	version, err := from.next(1)
	if err != nil {
		return "", "", err
	}
	if version[0] != passwordVersion {
		return "", "", errNotSOCKS
	}
	name, err := readCounted(from)
	if err != nil {
		return "", "", err
	}
	secret, err := readCounted(from)
	return string(name), string(secret), err
}

func readCounted(from *bufferedConn) ([]byte, error) {
	length, err := from.next(1)
	if err != nil {
		return nil, err
	}
	return from.next(int(length[0]))
}

// readSOCKSMessage reads a request or a reply, which have the same form.
func readSOCKSMessage(from *bufferedConn) (code byte, authority string, err error) {
	start, err := from.next(4)
	if err != nil {
		return 0, "", err
	}
	if start[0] != socksVersion {
		return 0, "", errNotSOCKS
	}
	var host []byte
	switch start[3] {
	case addressIPv4:
		host, err = from.next(4)
	case addressIPv6:
		host, err = from.next(16)
	case addressName:
		host, err = readCounted(from)
	default:
		err = errAddressType
	}
	if err != nil {
		return 0, "", err
	}
	portBytes, err := from.next(2)
	if err != nil {
		return 0, "", err
	}
	port := binary.BigEndian.Uint16(portBytes)
	if start[3] != addressName {
		addr, _ := netip.AddrFromSlice(host)
		return start[1], netip.AddrPortFrom(addr, port).String(), nil
	}
	if bytes.IndexByte(host, ':') >= 0 && host[0] != '[' {
		host = fmt.Appendf(nil, "[%s]", host)
	}
	return start[1], string(host) + ":" + strconv.Itoa(int(port)), nil
}
