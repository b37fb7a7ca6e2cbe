package gitwire

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
)

const zero, one = "0000000000000000000000000000000000000000", "1111111111111111111111111111111111111111"

func update(ref string) string { return packet(zero + " " + one + " " + ref) }

func TestReadPush(t *testing.T) {
	commands := packet("shallow "+one+"\n") + packet("shallow "+one) + update("refs/heads/a\x00 report-status-v2 side-band-64k") +
		packet(strings.Repeat("1", 64)+" "+strings.Repeat("0", 64)+" refs/tags/b\n") + flush
	push, err := ReadPush(strings.NewReader(commands + "PACK"))
	if err != nil || string(push.Raw) != commands || !slices.Equal(push.Updates, []Update{{"refs/heads/a", false}, {"refs/tags/b", true}}) {
		t.Fatalf("got %+v, %v", push, err)
	}
	for _, body := range []string{
		"", "0001", "0004", "+009abcde", "ffff", update("refs/heads/a"), update("HEAD") + flush, update("refs/heads/a b") + flush,
		update("refs/heads/../a") + flush, update("refs//heads/a") + flush, update("refs/heads/a\n\x00") + flush,
		packet("push-cert\x00report-status") + flush, strings.Repeat(update("refs/heads/"+strings.Repeat("a", 1000)), 4200) + flush,
	} {
		if _, err := ReadPush(strings.NewReader(body)); err == nil {
			t.Errorf("%.100q was accepted", body)
		}
	}
}

func TestRejection(t *testing.T) {
	for capabilities, want := range map[string]string{"": "", "report-status": "000eunpack ok\n0017ng refs/heads/a no\n0000"} {
		push, err := ReadPush(strings.NewReader(update("refs/heads/a\x00"+capabilities) + flush))
		if err != nil {
			t.Fatal(err)
		}
		if got, ok := push.Rejection("no"); string(got) != want || ok != (want != "") {
			t.Errorf("with %q: got %q, %v", capabilities, got, ok)
		}
	}
}

func FuzzReadPush(f *testing.F) {
	f.Add(update("refs/heads/a\x00report-status side-band-64k") + flush + "PACK")
	f.Add(packet("shallow "+one) + flush)
	f.Fuzz(func(t *testing.T, body string) {
		reader := strings.NewReader(body)
		push, err := ReadPush(reader)
		if err != nil {
			return
		}
		if rest, _ := io.ReadAll(reader); string(push.Raw)+string(rest) != body {
			t.Error("bytes were lost")
		}
		report, ok := push.Rejection("no")
		for _, update := range push.Updates {
			if ok && !bytes.Contains(report, []byte("ng "+update.Ref+" no\n")) {
				t.Errorf("the report leaves out %q", update.Ref)
			}
		}
	})
}

func FuzzAdvertiseForPush(f *testing.F) {
	start := packet("# service=git-upload-pack\n") + flush
	f.Add(start + flush)
	f.Add(start + packet(one+" HEAD\x00thin-pack\n") + packet(one+" refs/tags/a\n") + packet(one+" refs/tags/a^{}\n") + flush)
	f.Fuzz(func(t *testing.T, fetch string) {
		var push strings.Builder
		if AdvertiseForPush(&push, strings.NewReader(fetch)) != nil {
			return
		}
		if text := push.String(); strings.Count(text, "\x00") != 1 || strings.Contains(text, " HEAD") || !strings.HasSuffix(text, "\n"+flush) {
			t.Errorf("got %q", text)
		}
	})
}
