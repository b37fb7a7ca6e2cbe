package netsetup

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
)

func TestParseDatagram(t *testing.T) {
	const from6, to6 = "20010db8000000000000000000000001", "20010db8000000000000000000000002"
	for want, text := range map[string]string{
		"{192.0.2.1:4096 192.0.2.2:123 false}":       "4500 001d 0000 4000 4011 0000 c0000201 c0000202  1000 007b 0009 0000 c3",
		"{192.0.2.1:4096 192.0.2.2:8443 true}":       "4600 04d0 0000 4000 4011 0000 c0000201 c0000202 01010101  1000 20fb 04b8 0000 c3",
		"{192.0.2.1:0 192.0.2.2:0 false}":            "4500 001d 0000 00b9 4011 0000 c0000201 c0000202  1000 007b 0009 0000 00",
		"{[2001:db8::1]:4096 [2001:db8::2]:9 false}": "6000 0000 04c0 3c40" + from6 + to6 + "1100 0104 00000000  1000 0009 04b8 0000 43",
		"{[2001:db8::1]:0 [2001:db8::2]:0 false}":    "6000 0000 04c0 3c40" + from6 + to6 + "11ff 0104 00000000  1000 0009 04b8 0000 43",
		"{invalid AddrPort invalid AddrPort false}":  "4500",
	} {
		packet, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		if got, _ := parseDatagram(packet); err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v (%v), want %s", got, err, want)
		}
		for length := range packet {
			if got, ok := parseDatagram(packet[:length]); ok != got.To.IsValid() {
				t.Errorf("%d bytes of %s gave %v", length, want, got)
			}
		}
	}
}
