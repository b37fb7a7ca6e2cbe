package testnet

import (
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// startResolver must run on the far side. The servers last as long as the process.
func startResolver() error {
	for _, addr := range []netip.Addr{ResolverIPv4, ResolverIPv6} {
		address := netip.AddrPortFrom(addr, 53).String()
		udp, err := net.ListenPacket("udp", address)
		if err != nil {
			return err
		}
		tcp, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
			server.Handler = dns.HandlerFunc(resolve)
			go func() { _ = server.ActivateAndServe() }()
		}
	}
	return nil
}

func resolve(w dns.ResponseWriter, query *dns.Msg) {
	if len(query.Question) != 1 {
		return
	}
	question, size := query.Question[0], dns.MinMsgSize
	if edns := query.IsEdns0(); edns != nil {
		size = int(edns.UDPSize())
	}
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	registry.Lock()
	if w.LocalAddr().Network() == "tcp" {
		size = dns.MaxMsgSize
		recordQuery(question.Name, question.Qtype) // the packet record has those that came by UDP
	}
	exists := false
	if h := ownerOf(question.Name); h != nil {
		if reply.Answer, exists = h.lookUp(question.Name, question); !exists {
			reply.Answer, exists = h.lookUp("*."+h.Name+".", question)
		}
	}
	registry.Unlock()
	if !exists {
		reply.Rcode = dns.RcodeNameError
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply)
}

func (h *Host) lookUp(name string, question dns.Question) (answer []dns.RR, exists bool) {
	for _, record := range h.records {
		if !strings.EqualFold(record.Header().Name, name) {
			continue
		}
		exists = true
		if record.Header().Rrtype == question.Qtype {
			record = dns.Copy(record)
			record.Header().Name = question.Name
			answer = append(answer, record)
		}
	}
	return answer, exists
}
