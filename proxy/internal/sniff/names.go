package sniff

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// ErrMalformed means that servers could disagree about the name.
var ErrMalformed = errors.New("malformed request")

// ServerName reads a TLS hello and returns its name, which may be empty. A name that ends in
// a dot is an error, as RFC 6066 has it, although a Host header or a CONNECT may have one.
func ServerName(stream io.Reader) (string, error) {
	var hello *tls.ClientHelloInfo
	err := tls.Server(readOnly{stream: stream}, &tls.Config{
		GetConfigForClient: func(seen *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = seen
			return nil, io.EOF
		},
	}).Handshake()
	if hello == nil {
		return "", err
	}
	return hello.ServerName, nil
}

// readOnly has the two methods that a handshake without a context calls.
type readOnly struct {
	net.Conn
	stream io.Reader
}

func (r readOnly) Read(p []byte) (int, error) { return r.stream.Read(p) }
func (readOnly) Write(p []byte) (int, error)  { return len(p), nil }

// HeadLength returns the length of the HTTP head that starts data, with any
// blank lines before it, or 0 if it is unfinished. An earlier call may have
// searched the first bytes already.
func HeadLength(data []byte, searched int) int {
	for at := max(searched-2, 0); ; {
		next := bytes.IndexByte(data[at:], '\n')
		if next < 0 {
			return 0
		}
		at += next + 1
		rest := bytes.TrimPrefix(data[at:], []byte("\r"))
		if len(rest) > 0 && rest[0] == '\n' && endsText(data[:at-1]) {
			return len(data) - len(rest) + 1
		}
	}
}

// endsText reports whether the last line of data is not blank.
func endsText(data []byte) bool {
	return len(bytes.TrimSpace(data[bytes.LastIndexByte(data, '\n')+1:])) > 0
}

// A Head is the part of an HTTP/1 request that a proxy acts on.
type Head struct {
	Method, Target, Version string
	Hosts                   []string
	ProxyAuthorization      string
}

// ParseHead reads a whole head, as [HeadLength] measures it.
func ParseHead(data []byte) (Head, error) {
	var head Head
	for line := range strings.Lines(strings.TrimSpace(string(data))) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if line == "" || isSpace(line[0]) || strings.ContainsAny(line, "\r\x00") {
			return Head{}, ErrMalformed
		}
		if head.Method == "" {
			words := strings.Fields(line)
			if len(words) != 3 {
				return Head{}, ErrMalformed
			}
			head.Method, head.Target, head.Version = words[0], words[1], words[2]
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		switch name = strings.TrimSpace(name); {
		case !ok:
			return Head{}, ErrMalformed
		case strings.EqualFold(name, "Host"):
			head.Hosts = append(head.Hosts, strings.TrimSpace(value))
		case strings.EqualFold(name, "Proxy-Authorization"):
			head.ProxyAuthorization = strings.TrimSpace(value)
		}
	}
	if head.Method == "" {
		return Head{}, ErrMalformed
	}
	return head, nil
}

// IsHTTP2 reports whether h is the start of the HTTP/2 preface.
func (h Head) IsHTTP2() bool { return h.Method == "PRI" && h.Version == "HTTP/2.0" }

// Authorities returns each HOST[:PORT] that a server might route the request by.
func (h Head) Authorities() []string {
	if strings.HasPrefix(h.Target, "/") || h.Target == "*" {
		return h.Hosts
	}
	authority := h.Target
	if _, rest, ok := strings.Cut(authority, "://"); ok {
		authority, _, _ = strings.Cut(rest, "/")
	}
	return append([]string{authority}, h.Hosts...)
}

// HTTP2Authorities reads cleartext HTTP/2 up to its first request. A client may
// wait for the server's settings first, so harmless is called after each
// earlier part, when all that has been read can be passed on.
func HTTP2Authorities(stream io.Reader, harmless func() error) ([]string, error) {
	const tableSize, maxSize = 4096, 64 << 10
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(stream, preface); err != nil {
		return nil, err
	}
	if string(preface) != http2.ClientPreface {
		return nil, ErrMalformed
	}
	framer := http2.NewFramer(io.Discard, stream)
	framer.ReadMetaHeaders = hpack.NewDecoder(tableSize, nil)
	framer.MaxHeaderListSize = maxSize
	framer.SetMaxReadFrameSize(maxSize)
	for {
		if err := harmless(); err != nil {
			return nil, err
		}
		frame, err := framer.ReadFrame()
		if err != nil {
			return nil, err
		}
		headers, ok := frame.(*http2.MetaHeadersFrame)
		if !ok {
			continue
		}
		if headers.Truncated {
			return nil, ErrMalformed
		}
		var authorities []string
		for _, field := range headers.Fields {
			if field.Name == ":authority" || field.Name == "host" {
				authorities = append(authorities, field.Value)
			}
		}
		return authorities, nil
	}
}
