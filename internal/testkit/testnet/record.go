package testnet

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// A Record is what has reached the far side for one [Host].
type Record struct {
	// Queries are for the host's names and those below them, sent to any server.
	Queries []Query
	// Connections are the TCP connections attempted, to any port.
	Connections []Connection
	// Datagrams counts the other packets, such as UDP and ping.
	Datagrams int
	// Bytes counts the TCP and UDP payload that arrived, read or not.
	Bytes int64
	// Requests are those that an HTTP or HTTPS origin got, as "GET name/path?query".
	Requests []string
}

// A Query is a DNS question, with its name as it was sent but for the last dot.
type Query struct{ Name, Type string }

// A Connection is an attempt to connect, whether or not anything listened.
type Connection struct {
	To netip.AddrPort
	// Bytes counts what the client sent.
	Bytes int64
}

// Seen returns the record so far. It holds all that was sent before the call.
func (h *Host) Seen() Record {
	h.t.Helper()
	if dropped := settle(h.t); dropped != h.droppedBefore {
		h.t.Fatalf("testnet: the record lost %d packets, so it proves nothing", dropped-h.droppedBefore)
	}
	registry.Lock()
	defer registry.Unlock()
	seen := h.record
	seen.Queries, seen.Connections, seen.Requests = slices.Clone(seen.Queries), slices.Clone(seen.Connections), slices.Clone(seen.Requests)
	return seen
}

// Forget empties the record, so that one host can serve a request that is allowed and then one that is not.
func (h *Host) Forget() {
	h.t.Helper()
	h.droppedBefore = settle(h.t)
	registry.Lock()
	defer registry.Unlock()
	h.record = Record{}
	for _, f := range h.flows {
		f.connection = -1
	}
}

// WantUntouched fails the test if any query, connection or packet has come for the host.
func (h *Host) WantUntouched() {
	h.t.Helper()
	if seen := h.Seen(); len(seen.Queries)+len(seen.Connections)+seen.Datagrams > 0 || seen.Bytes > 0 {
		h.t.Errorf("%s should have seen nothing, but saw %+v", h.Name, seen)
	}
}

// WantReached fails the test unless a connection or a datagram has come to the host.
func (h *Host) WantReached() {
	h.t.Helper()
	if seen := h.Seen(); len(seen.Connections)+seen.Datagrams == 0 {
		h.t.Errorf("%s should have been reached, but saw only %+v", h.Name, seen)
	}
}

// QueriesContaining returns every test's queries whose name holds text, in
// either case. It finds leaks of names that belong to no host.
func QueriesContaining(t T, text string) []Query {
	t.Helper()
	need(t)
	if dropped := settle(t); dropped > 0 {
		t.Fatalf("testnet: the record lost %d packets, so it proves nothing", dropped)
	}
	registry.Lock()
	defer registry.Unlock()
	return slices.DeleteFunc(slices.Clone(registry.queries), func(query Query) bool {
		return !strings.Contains(strings.ToLower(query.Name), strings.ToLower(text))
	})
}

// settle brings the record up to date. A veth delivers within the sender's
// system call, and a round trip over it lets a deferred interrupt finish.
func settle(t T) (dropped int) {
	t.Helper()
	client := dns.Client{Timeout: defaultTimeout}
	_, _, err := client.Exchange(new(dns.Msg).SetQuestion(barrierName, dns.TypeA), netip.AddrPortFrom(ResolverIPv4, 53).String())
	must(t, err)
	if dropped = drainTap(); dropped < 0 {
		t.Fatalf("testnet: nothing is recorded under Options.Unrecorded")
	}
	return dropped
}

const barrierName = "barrier.invalid."

// recordQuery needs the registry's lock.
func recordQuery(name string, qtype uint16) {
	if name == barrierName {
		return
	}
	query := Query{strings.TrimSuffix(name, "."), dns.Type(qtype).String()}
	registry.queries = append(registry.queries, query)
	if h := ownerOf(name); h != nil {
		h.record.Queries = append(h.record.Queries, query)
	}
}

// A flow follows a connection's sequence numbers, so that a segment sent twice counts once.
type flow struct {
	first, next uint32
	connection  int // an index into Record.Connections, or -1
}

type flowKey struct {
	from uint16
	to   netip.AddrPort
}

const (
	protocolTCP = 6
	protocolUDP = 17
)

// recordPacket takes the start of an IP packet that was size bytes long.
func recordPacket(packet []byte, size int) {
	var to netip.Addr
	var protocol byte
	var headerSize int
	switch {
	case len(packet) >= 20 && packet[0]>>4 == 4:
		to, protocol, headerSize = netip.AddrFrom4([4]byte(packet[16:])), packet[9], int(packet[0]&15)*4
	case len(packet) >= 40 && packet[0]>>4 == 6:
		to, protocol, headerSize = netip.AddrFrom16([16]byte(packet[24:])), packet[6], 40
	default:
		return
	}
	segment, size := packet[min(headerSize, len(packet)):], size-headerSize
	registry.Lock()
	defer registry.Unlock()
	isUDP := protocol == protocolUDP && len(segment) >= 8
	if isUDP && binary.BigEndian.Uint16(segment[2:]) == 53 {
		message := segment[8:]
		if name, end, err := dns.UnpackDomainName(message, 12); err == nil && end+2 <= len(message) {
			recordQuery(name, binary.BigEndian.Uint16(message[end:]))
		}
	}
	switch h := registry.byAddress[to]; {
	case h == nil:
	case protocol == protocolTCP && len(segment) >= 20:
		h.recordSegment(to, segment, size)
	case isUDP:
		h.record.Datagrams++
		h.record.Bytes += int64(size - 8)
	default:
		h.record.Datagrams++
	}
}

func (h *Host) recordSegment(to netip.Addr, segment []byte, size int) {
	const synFlag = 2
	key := flowKey{binary.BigEndian.Uint16(segment), netip.AddrPortFrom(to, binary.BigEndian.Uint16(segment[2:]))}
	sequence, payload := binary.BigEndian.Uint32(segment[4:]), size-int(segment[12]>>4)*4
	f := h.flows[key]
	if segment[13]&synFlag != 0 {
		if f == nil || f.first != sequence {
			f = &flow{first: sequence, next: sequence + 1, connection: len(h.record.Connections)}
			h.flows[key] = f
			h.record.Connections = append(h.record.Connections, Connection{To: key.to})
		}
		sequence++
	}
	if f == nil || payload <= 0 {
		return
	}
	if fresh := int32(sequence + uint32(payload) - f.next); fresh > 0 {
		f.next += uint32(fresh)
		h.record.Bytes += int64(fresh)
		if f.connection >= 0 {
			h.record.Connections[f.connection].Bytes += int64(fresh)
		}
	}
}
