package secret

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

const hush = "s3cr3t-value"

func masked(body io.Reader) io.Reader {
	response := &http.Response{Body: io.NopCloser(body)}
	Mask(response, []string{hush})
	return response.Body
}

func TestMaskDoesNotDelayAStream(t *testing.T) {
	reader, writer := io.Pipe()
	defer writer.Close()
	go func() { _, _ = io.WriteString(writer, "data: s3\n\n") }()
	event := make([]byte, 100)
	if n, err := masked(reader).Read(event); err != nil || string(event[:n]) != "data: s3\n\n" {
		t.Errorf("got %q, %v", event[:n], err)
	}
}

func FuzzMask(f *testing.F) {
	f.Add("s3s3cr3t-value"+hush+" s3cr", uint16(5))
	f.Add(strings.Repeat("s", maskBufferSize-3)+hush, uint16(0))
	f.Fuzz(func(t *testing.T, body string, cut uint16) {
		at := min(int(cut), len(body))
		for _, reader := range []io.Reader{
			iotest.OneByteReader(strings.NewReader(body)),
			iotest.DataErrReader(strings.NewReader(body)),
			io.MultiReader(strings.NewReader(body[:at]), strings.NewReader(body[at:])),
		} {
			if got, err := io.ReadAll(masked(reader)); err != nil || !bytes.Equal(got, []byte(MaskText(body, []string{hush}))) {
				t.Errorf("got %.100q, %v", got, err)
			}
		}
	})
}

func FuzzSwap(f *testing.F) {
	f.Add("Authorization", "Bearer inside")
	f.Add("Authorization", "Basic bWU6aW5zaWRl")
	f.Add("X-Api-Key", " ")
	f.Fuzz(func(t *testing.T, name, value string) {
		header := http.Header{name: {value}}
		spellings := Placeholder("inside").Swap(header, hush)
		if got := header[name][0]; got != value && MaskText(got, spellings) == got {
			t.Errorf("%q would not be masked if it came back", got)
		}
	})
}

func FuzzClean(f *testing.F) {
	for _, seed := range []string{"\uFEFFword\r\n", "two\nlines", " ", "\xff\xfew\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := Clean(text); err == nil && (value == "" || !strings.Contains(text, value) || strings.ContainsAny(value, "\r\n\x00")) {
			t.Errorf("%q became %q, which no header can hold", text, value)
		}
	})
}
