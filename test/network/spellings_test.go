//go:build linux

package network_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestEveryWayInReadsAHostAlike(t *testing.T) {
	t.Parallel()
	zone, literal, other, u := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), newUser(t)
	zone.Subdomain("*")
	below := "." + zone.Name
	good, punycode := "ok"+below, "xn--bcher-kva"+below
	v4, v6, octets := literal.IPv4.String(), literal.IPv6.String(), literal.IPv4.As4()
	number := binary.BigEndian.Uint32(octets[:])
	spellings := map[policy.Reason][]string{
		policy.ReasonAllowlist: {
			good, strings.ToUpper(good), good + ".", punycode, strings.ToUpper(punycode),
			v4, v4 + ".", "[" + v6 + "]", "[" + strings.ToUpper(literal.IPv6.StringExpanded()) + "]", "[::ffff:" + v4 + "]",
		},
		policy.ReasonNotListed: {
			zone.Name, "not" + good, "sub." + good, good + below, "ok-" + below, "bucher" + below, v4 + below,
			other.IPv4.String(), literal6(other), "[::ffff:" + other.IPv4.String() + "]",
		},
		policy.ReasonInvalidHost: {
			good + "..", "." + good, "[" + good + "]", "[" + v4 + "]", "[" + v6 + "%25lo]", "[" + v6 + "%lo]", "*" + below,
			good + "\x00" + below, "x\x00." + good, good + "\t", "o k" + below, "%6fk" + below, "ok%2e" + zone.Name, `\111k` + below, good + `\` + below,
			"bücher" + below, "o\u212a" + below, "\u043ek" + below, "ok\u3002" + zone.Name, "ok\u200b" + below, "ok\xff" + below,
			fmt.Sprint(number), fmt.Sprintf("%#x", number), fmt.Sprintf("%d.%d", octets[0], number&0xffffff),
			fmt.Sprintf("%#o.%d.%d.%d", octets[0], octets[1], octets[2], octets[3]), fmt.Sprintf("%#x.%d.%d.%d", octets[0], octets[1], octets[2], octets[3]),
		},
	}
	flags := []string{"--ask", "never", "--allow", good, "--allow", "bücher" + below, "--allow", v4, "--allow", v6}
	b := start(t, u, flags...)
	for want, hosts := range spellings {
		for _, host := range hosts {
			verdicts := map[string]policy.Reason{
				"HTTP":    b.verdictOfRequest("GET http://" + host + "/"),
				"CONNECT": b.verdictOfRequest("CONNECT " + host + ":443"),
			}
			if !strings.Contains(host, "\x00") { // no argument can hold one
				explained := u.Run(append(append([]string{"explain"}, flags...), host+":443")...)
				explained.WantStatus(map[bool]int{true: 0, false: 1}[want == policy.ReasonAllowlist]).WantStdout("(" + string(want) + ")")
			}
			if reason, ok := b.verdictOfLookUp(host); ok {
				verdicts["DNS"] = reason
			}
			for way, got := range verdicts {
				if got != want {
					t.Errorf("%s: %q is %s, want %s", way, host, got, want)
				}
			}
			if got, wantCode := b.socksReply(host), map[bool]byte{true: 0, false: 2}[want == policy.ReasonAllowlist]; got != wantCode {
				t.Errorf("SOCKS5: %q got reply %d, want %d", host, got, wantCode)
			}
		}
	}
	for _, char := range b.finish().Stderr {
		if char != '\n' && (char < ' ' || char > '~') {
			t.Errorf("%q reached the terminal", char)
		}
	}
	other.WantUntouched()
	for _, query := range zone.Seen().Queries {
		if query.Name != good && query.Name != punycode {
			t.Errorf("the resolver was asked for %q", query.Name)
		}
	}
}

func (b *box) verdictOfRequest(line string) policy.Reason {
	conn := b.mustDial("tcp", b.proxy.Host)
	defer conn.Close()
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: ignored\r\n\r\n", line)
	response := readHead(b.t, conn)
	switch _, details, _ := strings.Cut(response.Header.Get("Proxy-Status"), "details="); response.StatusCode {
	case http.StatusOK:
		return policy.ReasonAllowlist
	case http.StatusForbidden:
		return policy.Reason(strings.Trim(details, `"`))
	case http.StatusBadRequest: // the spelling breaks the request line itself
		return policy.ReasonInvalidHost
	default:
		return policy.Reason(response.Status)
	}
}

// verdictOfLookUp reports false for a spelling that is not a sequence of labels.
func (b *box) verdictOfLookUp(host string) (policy.Reason, bool) {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(strings.ReplaceAll(host, `\`, `\\`)), dns.TypeA).SetEdns0(1232, false)
	if _, err := query.Pack(); err != nil || strings.HasPrefix(host, ".") {
		return "", false
	}
	conn := &dns.Conn{Conn: b.mustDial("udp", "127.0.0.1:53"), UDPSize: 1232}
	defer conn.Close()
	must(b.t, conn.WriteMsg(query))
	reply, err := conn.ReadMsg()
	must(b.t, err)
	if reply.Rcode == dns.RcodeSuccess {
		return policy.ReasonAllowlist, true
	}
	_, reason, _ := strings.Cut(reply.IsEdns0().String(), "blocked (")
	reason, _, _ = strings.Cut(reason, ")")
	return policy.Reason(reason), true
}

func (b *box) socksReply(host string) byte {
	conn := b.mustDial("tcp", b.proxy.Host).(*net.TCPConn)
	defer conn.Close()
	_, err := conn.Write(append(append([]byte{5, 1, 0, 5, 1, 0, 3, byte(len(host))}, host...), 0, 80))
	must(b.t, err)
	var replies [4]byte
	_, err = io.ReadFull(conn, replies[:])
	must(b.t, err)
	return replies[3]
}
