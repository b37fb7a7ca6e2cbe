package netsetup

import (
	"bytes"
	"testing"
)

func FuzzParseDatagram(f *testing.F) {
	f.Add(append([]byte{0x45}, make([]byte, 28)...))
	f.Add(append([]byte{0x60}, make([]byte, 64)...))
	f.Fuzz(func(t *testing.T, packet []byte) {
		got, ok := parseDatagram(packet)
		if !ok {
			return
		}
		if !got.To.IsValid() || got.From.Addr().Is4() != got.To.Addr().Is4() || !bytes.Contains(packet, got.To.Addr().AsSlice()) {
			t.Errorf("%x gives %+v", packet, got)
		}
	})
}
