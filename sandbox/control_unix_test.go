//go:build unix

package sandbox

import (
	"bytes"
	"strings"
	"testing"
)

func FuzzReadReport(f *testing.F) {
	f.Add([]byte{byte(reportStarted), 0, 0})
	f.Add([]byte{byte(reportFailed), 0, 4, 0x1b, '[', '2', 'J'})
	f.Add([]byte{byte(reportFailed), 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readReport(bytes.NewReader(data))
		if err == nil && strings.ContainsAny(got.Error(), "\x1b\r\n\x00") {
			t.Errorf("the text %q could act on a terminal", got.text)
		}
	})
}
