package sniff

import (
	"bufio"
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"
)

var samples = map[string]Protocol{
	"":                                  Unknown,
	"\r\n\r\nPOST /x HTT":               Unknown,
	"\x16\x03\x01":                      Unknown,
	"\x16\x03\x01\x00\x05\x01":          TLS,
	"\x16\x00\x00\x00\x05\x01":          TLS,
	"\x17\x03\x03\x00\x00\x00":          TLS,
	"\x16\x00\x00\x01\x8d\xa6":          Other,
	"EHLO example.test\r\n":             Other,
	"get /key\r\n":                      Other,
	"{":                                 Other,
	"GET http://a.test/\r\n":            HTTP,
	"\n put\t/  http/1.0\nhost:a\n\n":   HTTP,
	"PUT / HTTP/1.1\r\nHost: a\r\n\r\n": HTTP,
	"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x03\x01\x05\x00\x00\x00\x01\x01\x01a": HTTP,
}

func addSeeds(f *testing.F) {
	for sample := range samples {
		f.Add([]byte(sample))
	}
}

func TestClassifier(t *testing.T) {
	for sample, want := range samples {
		if got := new(Classifier).Feed([]byte(sample)); got != want {
			t.Errorf("%q is %d, want %d", sample, got, want)
		}
	}
}

func FuzzSplittingChangesNothing(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		var classifier Classifier
		protocol, length := Unknown, 0
		for i := range data {
			if protocol = classifier.Feed(data[i : i+1]); length == 0 {
				length = HeadLength(data[:i+1], i)
			}
		}
		if protocol != new(Classifier).Feed(data) || length != HeadLength(data, 0) {
			t.Errorf("byte by byte: protocol %d, length %d", protocol, length)
		}
	})
}

// Whatever host Go's server would serve, we see too, or we refuse the request.
func FuzzAgreesWithNetHTTP(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(data)))
		if err != nil || request.Host == "" {
			return
		}
		if new(Classifier).Feed(data) != HTTP {
			t.Fatal("not taken for HTTP")
		}
		head, err := ParseHead(data[:HeadLength(data, 0)])
		if err == nil && !slices.ContainsFunc(head.Authorities(), func(seen string) bool {
			return seen == strings.TrimSpace(request.Host) || strings.ContainsAny(seen, "%@?/") // These are no valid host.
		}) {
			t.Errorf("%q lacks %q", head.Authorities(), request.Host)
		}
	})
}

func FuzzBinaryNames(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		if name, _ := ServerName(bytes.NewReader(data)); name != "" && new(Classifier).Feed(data) != TLS {
			t.Errorf("a hello for %q was not taken for TLS", name)
		}
		if names, _ := HTTP2Authorities(bytes.NewReader(data), func() error { return nil }); names != nil && new(Classifier).Feed(data) != HTTP {
			t.Errorf("a request for %q was not taken for HTTP", names)
		}
	})
}
