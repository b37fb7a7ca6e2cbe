package proxy

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/url"

	"github.com/egressbox/egressbox/policy"
)

// requestSOCKS asks an upstream proxy for a tunnel.
func requestSOCKS(remote *bufferedConn, user *url.Userinfo, target policy.Target) error {
	if err := negotiateSOCKSAuth(remote, user); err != nil {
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
	if _, err := remote.Write(binary.BigEndian.AppendUint16(request, target.Port)); err != nil {
		return err
	}
	code, _, err := readSOCKSMessage(remote)
	if err == nil && code != socksSucceeded {
		return upstreamRefused(target, fmt.Sprint("SOCKS reply ", code))
	}
	return err
}

func negotiateSOCKSAuth(remote *bufferedConn, user *url.Userinfo) error {
	exchange := func(message []byte) ([]byte, error) {
		if _, err := remote.Write(message); err != nil {
			return nil, err
		}
		return remote.next(2)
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
