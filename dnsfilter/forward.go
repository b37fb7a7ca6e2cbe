package dnsfilter

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/internal/hostdial"
)

const (
	resolvConf      = "/etc/resolv.conf"
	exchangeTimeout = 3 * time.Second
)

// forward asks the name servers in turn. Nothing of the client's message goes
// out but the parsed name and the type: not its id, capitals, flags or options.
func (f *Filter) forward(ctx context.Context, question dns.Question, name string) (result, error) {
	servers := f.options.Nameservers
	if len(servers) == 0 {
		var err error
		if servers, err = readNameservers(resolvConf); err != nil {
			return result{}, err
		}
	}
	for _, server := range servers {
		query := new(dns.Msg).SetQuestion(name+".", question.Qtype).SetEdns0(ednsSize, false)
		reply, err := ask(ctx, "udp", server, query)
		if reply != nil && reply.Truncated {
			reply, err = ask(ctx, "tcp", server, query)
		}
		if err == nil && (reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError) {
			return result{rcode: reply.Rcode, records: recordsFor(question, reply)}, nil
		}
	}
	return result{}, errors.New("no name server answered")
}

func ask(ctx context.Context, network string, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: exchangeTimeout, Dialer: hostdial.Dialer{Timeout: exchangeTimeout}.Net()}
	conn, err := client.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	if err == nil && (len(reply.Question) != 1 || !strings.EqualFold(reply.Question[0].Name, query.Question[0].Name)) {
		return nil, errors.New("the reply is to another question")
	}
	return reply, err
}

// recordsFor keeps the records of the type asked for, under the name as it was
// asked. Aliases and real addresses stay out, so clients come back for synthetic ones.
func recordsFor(question dns.Question, reply *dns.Msg) []dns.RR {
	var records []dns.RR
	for _, record := range reply.Answer {
		if record.Header().Rrtype == question.Qtype {
			record.Header().Name = question.Name
			records = append(records, record)
		}
	}
	return records
}

func readNameservers(path string) ([]netip.AddrPort, error) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil, err
	}
	var servers []netip.AddrPort
	for _, server := range config.Servers {
		if addr, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(addr, 53))
		}
	}
	return servers, nil
}
