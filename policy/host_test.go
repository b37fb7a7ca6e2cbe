package policy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

// hostSpellings maps what a client sends to its one spelling, or to "" if it is refused.
var hostSpellings = map[string]string{
	"example.com": "example.com", "ExAmPlE.COM.": "example.com", "a_b.r3---sn.example": "a_b.r3---sn.example",
	"1e100.net": "1e100.net", "0x.example": "0x.example", "xn--bcher-kva.example": "xn--bcher-kva.example",
	"203.0.113.7": "203.0.113.7", "203.0.113.7.": "203.0.113.7", "::ffff:203.0.113.7": "203.0.113.7",
	"[2001:DB8:0::1]": "2001:db8::1", "2001:db8::1": "2001:db8::1",
	"LOCALHOST.": "localhost", "127.0.0.1": "localhost", "[::1]": "localhost", "::ffff:7f00:1": "localhost", policy.HostAlias: "localhost",

	"": "", ".": "", "example.com..": "", ".example.com": "", "a..b": "", "-a.example": "", "example .com": "",
	"example.com\x00.evil.test": "", "example.com\n": "", `a\.example.com`: "", "ex%61mple.com": "", "a@example.com": "",
	"example.com/": "", "*.example.com": "", "bücher.example": "", "\u212a.example": "", "example。com": "",
	"127.1": "", "2130706433": "", "0x7f000001": "", "0X7F.0.0.1": "", "0177.0.0.1": "", "1.2.3.4.5": "", "256.0.0.1": "", "example.0x": "",
	"[203.0.113.7]": "", "[example.com]": "", "fe80::1%eth0": "", "[::1": "", "example.com:80": "",

	strings.Repeat("a", 63):          strings.Repeat("a", 63),
	strings.Repeat("a", 64):          "",
	strings.Repeat("a.", 127):        strings.Repeat("a.", 126) + "a",
	strings.Repeat("a.", 126) + "aa": "",
}

func TestParseHost(t *testing.T) {
	for text, want := range hostSpellings {
		host, err := policy.ParseHost(text)
		if host.String() != want || (err == nil) != (want != "") || host.IsValid() != (want != "") {
			t.Errorf("ParseHost(%q) = %q, %v; want %q", text, host, err, want)
		}
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"Example.com": "example.com:80", "example.com.:65535": "example.com:65535", "[::1]:22": "localhost:22",
		"[2001:db8::1]:443": "[2001:db8::1]:443", "2001:db8::1:443": "[2001:db8::1:443]:80",
		"example.com:": "", "example.com:0": "", "example.com:65536": "", "example.com:+1": "", "example.com:http": "", ":80": "", "a:1:2": "",
	} {
		if got, err := policy.ParseTarget(text, 80); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("ParseTarget(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestEventsSurviveJSON(t *testing.T) {
	for _, host := range []policy.Host{{}, target(t, "example.com").Host, target(t, "2001:db8::1").Host} {
		event, back := policy.Event{Host: host, Port: 1, Verdict: policy.Block(policy.ReasonLimit)}, policy.Event{}
		line, _ := json.Marshal(event)
		if err := json.Unmarshal(line, &back); err != nil || back != event {
			t.Errorf("%s read back as %+v, %v", line, back, err)
		}
	}
	if err := json.Unmarshal([]byte(`{"host":"\u001b[2J"}`), new(policy.Event)); err == nil {
		t.Error("an invalid host was read")
	}
}

func FuzzParseTarget(f *testing.F) {
	for text := range hostSpellings {
		f.Add(text)
		f.Add(text + ":443")
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := policy.ParseTarget(text, 0)
		if err != nil {
			wantPrintable(t, err.Error())
			return
		}
		if again, err := policy.ParseTarget(parsed.String(), 0); err != nil || again != parsed {
			t.Errorf("%q is written %q, which reads as %q, %v", text, parsed, again, err)
		}
		if strings.Trim(parsed.Host.String(), "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "" {
			t.Errorf("%q gave the unsafe host %q", text, parsed.Host)
		}
	})
}
