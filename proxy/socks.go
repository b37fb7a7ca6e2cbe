package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/egressbox/egressbox/policy"
)

// RFC 1928 and, for passwords, RFC 1929.
const (
	socksVersion    = 5
	passwordVersion = 1
	socksConnect    = 1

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

func (f *front) serveSOCKS(c *client) {
	c.via = policy.ViaSOCKS
	p, rejection, err := f.authenticateSOCKS(c)
	if err != nil {
		c.abandon(err)
		return
	}
	if p == nil {
		c.farewell(rejection)
		return
	}
	switch command, authority, err := readSOCKSMessage(&c.peer); {
	case errors.Is(err, errAddressType):
		c.farewell(socksReply(socksBadAddress))
	case err != nil:
		c.abandon(err)
	case command != socksConnect:
		c.farewell(socksReply(socksBadCommand))
	default:
		c.endHandshake()
		if refused := p.serveTunnel(c, authority, socksReply(socksSucceeded)); refused != nil {
			c.farewell(socksReply(refused.socksCode()))
		}
	}
}

// authenticateSOCKS returns the client's proxy, or else the reply that rejects it.
func (f *front) authenticateSOCKS(c *client) (p *Proxy, rejection []byte, err error) {
	c.take(1)
	methods, err := readCounted(&c.peer)
	if err != nil {
		return nil, nil, err
	}
	// Some clients offer a password without having one, so none is tried first.
	if bytes.IndexByte(methods, methodNone) >= 0 {
		if p = f.choose("", ""); p != nil {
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
	user, password, err := readPassword(&c.peer)
	if err != nil {
		return nil, nil, err
	}
	if p = f.choose(user, password); p == nil {
		return nil, []byte{passwordVersion, socksFailed}, nil
	}
	_, err = c.Write([]byte{passwordVersion, socksSucceeded})
	return p, nil, err
}

func readPassword(from *peer) (user, password string, err error) {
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

func readCounted(from *peer) ([]byte, error) {
	length, err := from.next(1)
	if err != nil {
		return nil, err
	}
	return from.next(int(length[0]))
}

// readSOCKSMessage reads a request or a reply, which have the same form.
func readSOCKSMessage(from *peer) (code byte, authority string, err error) {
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

// requestSOCKS asks an upstream proxy for a tunnel.
func requestSOCKS(far *peer, user *url.Userinfo, target policy.Target) error {
	if err := offerPassword(far, user); err != nil {
		return err
	}
	request := []byte{socksVersion, socksConnect, 0}
	switch addr, isAddr := target.Host.Addr(); {
	case !isAddr:
		request = appendCounted(append(request, addressName), target.Host.String())
	case addr.Is4():
		request = append(append(request, addressIPv4), addr.AsSlice()...)
	default:
		request = append(append(request, addressIPv6), addr.AsSlice()...)
	}
	if _, err := far.Write(binary.BigEndian.AppendUint16(request, target.Port)); err != nil {
		return err
	}
	code, _, err := readSOCKSMessage(far)
	if err == nil && code != socksSucceeded {
		return upstreamRefused(target, fmt.Sprint("SOCKS reply ", code))
	}
	return err
}

func offerPassword(far *peer, user *url.Userinfo) error {
	exchange := func(message []byte) ([]byte, error) {
		if _, err := far.Write(message); err != nil {
			return nil, err
		}
		return far.next(2)
	}
	greeting := []byte{socksVersion, 1, methodNone}
	if user != nil {
		greeting = []byte{socksVersion, 2, methodNone, methodPassword}
	}
	password, _ := user.Password()
	switch reply, err := exchange(greeting); {
	case err != nil:
		return err
	case reply[0] != socksVersion:
		return errNotSOCKS
	case reply[1] == methodNone:
		return nil
	case reply[1] != methodPassword, user == nil, max(len(user.Username()), len(password)) > math.MaxUint8:
		return errUpstreamPassword
	}
	reply, err := exchange(appendCounted(appendCounted([]byte{passwordVersion}, user.Username()), password))
	if err == nil && reply[1] != socksSucceeded {
		return errUpstreamPassword
	}
	return err
}

func appendCounted(message []byte, text string) []byte {
	return append(append(message, byte(len(text))), text...)
}
