package dnsfilter

import (
	"net/netip"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/policy"
)

const (
	headerSize = 12
	// ednsSize fits in one packet on any IPv6 link.
	ednsSize  = 1232
	recordTTL = 60
)

// A result is what becomes of a query.
type result struct {
	rcode   int
	records []dns.RR
	// extendedError is the Extended DNS Error (RFC 8914). The sandbox reads it, so it
	// holds no rule, path or upstream error.
	extendedError *dns.EDNS0_EDE
	// event has no Decision if nothing was decided.
	event policy.Event
	// mayBeExpansion marks a refusal that is not reported if it was part of a search.
	mayBeExpansion bool
}

func extendedError(code uint16, text string) *dns.EDNS0_EDE {
	return &dns.EDNS0_EDE{InfoCode: code, ExtraText: "egressbox: " + text}
}

// parseQuery returns nil for what deserves no reply. A query that is malformed
// past its header comes back without a question.
func parseQuery(packet []byte) *dns.Msg {
	if len(packet) < headerSize {
		return nil
	}
	query := new(dns.Msg)
	if err := query.Unpack(packet); err != nil {
		query = &dns.Msg{MsgHdr: query.MsgHdr}
	}
	if query.Response {
		return nil
	}
	return query
}

// checkForm returns the code with which to turn down a query, or success.
func checkForm(query *dns.Msg) int {
	switch edns := query.IsEdns0(); {
	case query.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case len(query.Question) != 1:
		return dns.RcodeFormatError
	case edns != nil && edns.Version() != 0:
		return dns.RcodeBadVers
	case query.Question[0].Qclass != dns.ClassINET:
		return dns.RcodeRefused
	default:
		return dns.RcodeSuccess
	}
}

func udpSize(query *dns.Msg) int {
	if edns := query.IsEdns0(); edns != nil {
		return min(int(edns.UDPSize()), maxQuerySize)
	}
	return dns.MinMsgSize
}

// packReply cuts the reply down to size, which is taken to be at least 512.
func packReply(query *dns.Msg, r result, size int) []byte {
	reply := new(dns.Msg).SetRcode(query, r.rcode)
	reply.RecursionAvailable = true
	reply.Answer = r.records
	if query.IsEdns0() != nil {
		edns := reply.SetEdns0(ednsSize, false).IsEdns0()
		if r.extendedError != nil {
			edns.Option = append(edns.Option, r.extendedError)
		}
	}
	reply.Truncate(size)
	packet, err := reply.Pack()
	if err != nil {
		failure := dns.Msg{MsgHdr: reply.MsgHdr}
		failure.Rcode = dns.RcodeServerFailure
		packet, _ = failure.Pack() // a bare header always packs
	}
	return packet
}

func header(question dns.Question) dns.RR_Header {
	return dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: recordTTL}
}

// addressRecords returns the addresses that are of the type asked for.
func addressRecords(question dns.Question, addrs ...netip.Addr) []dns.RR {
	var records []dns.RR
	for _, addr := range addrs {
		switch {
		case question.Qtype == dns.TypeA && addr.Is4():
			records = append(records, &dns.A{Hdr: header(question), A: addr.AsSlice()})
		case question.Qtype == dns.TypeAAAA && addr.Is6():
			records = append(records, &dns.AAAA{Hdr: header(question), AAAA: addr.AsSlice()})
		}
	}
	return records
}
