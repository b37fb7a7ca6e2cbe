//go:build unix

package sandbox

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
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

func FuzzOrdersArriveWhole(f *testing.F) {
	f.Add("", []byte(nil), uint64(0), false)
	f.Add("caf\xe9 \x00", []byte{0, 0xff}, uint64(1)<<63, true)
	f.Fuzz(func(t *testing.T, text string, content []byte, number uint64, flag bool) {
		sentSetup := setup{
			Backend: Builtin, Console: text, Expected: []expectation{{text, number, number / 2, flag}},
			Plan: Plan{
				Hostname: "box", Sockets: []string{text, ""}, AllSockets: flag, NestedNamespaces: !flag,
				Mounts: []Mount{{Generated, "/path", text, content, "/upper", "/work"}}, Watched: []Watch{{text, flag}},
			},
		}
		sentLaunch := launch{Command: []string{"", text}, Env: []string{"A=" + text}, Dir: text, Mark: number, IsMain: flag}
		var stream bytes.Buffer
		var gotSetup setup
		var gotLaunch launch
		requests := bufio.NewReader(&stream)
		if err := errors.Join(sendRequest(&stream, &sentSetup), sendRequest(&stream, &sentLaunch)); err != nil {
			t.Fatal(err)
		}
		cut := bytes.Clone(stream.Bytes()[:5])
		if err := errors.Join(receiveRequest(requests, &gotSetup), receiveRequest(requests, &gotLaunch)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(sentSetup, gotSetup, cmpopts.EquateEmpty()) + cmp.Diff(sentLaunch, gotLaunch, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
		if receiveRequest(bufio.NewReader(bytes.NewReader(cut)), new(setup)) == nil {
			t.Error("a request that was cut short was taken")
		}
	})
}
