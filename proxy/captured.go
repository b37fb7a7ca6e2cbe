package proxy

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy/internal/sniff"
)

// tlsAccessDenied is a record with the fatal alert access_denied (RFC 8446, section 6).
const tlsAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"

func (p *Proxy) serveCaptured(c *client) {
	refused := p.serveTunnel(c, c.LocalAddr().String(), nil)
	if refused == nil {
		return
	}
	if reply := c.wordRefusal(refused); reply != nil {
		c.replyAndClose(reply)
	} else {
		c.reset()
	}
}

// wordRefusal returns the refusal in the protocol that a captured client starts to speak, or nil.
// A bare reset would pass for a fault of the network, and be retried.
func (c *client) wordRefusal(refused *refusal) []byte {
	port := relay.AddrPort(c.LocalAddr()).Port()
	isBlock := refused.verdict.Decision == policy.Blocked && refused.verdict.Reason != policy.ReasonLimit
	if !isBlock && port != httpPort {
		return nil // A client that waits for a server to come up must not get an answer.
	}
	wait := firstBytesWait
	if port == httpPort || port == httpsPort || port == sshPort {
		wait = firstRequestWait
	}
	switch protocol := c.classifyWithin(wait); {
	case c.isHTTP1(protocol):
		return refused.bytes()
	case isBlock && protocol == sniff.TLS:
		return []byte(tlsAccessDenied)
	case isBlock && bytes.HasPrefix(c.pending, []byte("SSH-2.0-")):
		return sshDisconnect(asPhrase(refused.message()))
	}
	return nil
}

// classifyWithin waits only briefly, in case it is the server's turn to speak.
func (c *client) classifyWithin(wait time.Duration) sniff.Protocol {
	_ = c.SetReadDeadline(time.Now().Add(wait))
	protocol, _ := c.classify()
	_ = c.SetReadDeadline(time.Time{})
	return protocol
}

func (c *client) isHTTP1(protocol sniff.Protocol) bool {
	return protocol == sniff.HTTP && !bytes.HasPrefix(c.pending, []byte("PRI "))
}

// sshDisconnect returns a server's greeting and a message that ssh prints (RFC 4253, sections 6 and 11.1).
func sshDisconnect(text string) []byte {
	const disconnect, hostNotAllowed, blockSize, minPadding = 1, 1, 8, 4
	payload := binary.BigEndian.AppendUint32([]byte{disconnect}, hostNotAllowed)
	payload = append(binary.BigEndian.AppendUint32(payload, uint32(len(text))), text...)
	payload = binary.BigEndian.AppendUint32(payload, 0) // no language
	padding := minPadding + blockSize - (4+1+len(payload)+minPadding)%blockSize
	reply := binary.BigEndian.AppendUint32([]byte("SSH-2.0-egressbox\r\n"), uint32(1+len(payload)+padding))
	return append(append(append(reply, byte(padding)), payload...), make([]byte, padding)...)
}
