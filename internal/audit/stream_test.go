package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestStalledStreamKeepsBlocksAndCountsTheRest(t *testing.T) {
	reader, writer := io.Pipe()
	stream, dropped := NewStream(writer), 0
	flood := slices.Repeat([]entry{{Version: formatVersion, Event: allowed("a", "example.com:443")}}, maxQueued/2)
	for range 3 {
		dropped += stream.add(flood)
	}
	if dropped < len(flood) || stream.add([]entry{{Event: blocked("b", "example.org:443")}}) != 0 {
		t.Fatalf("%d lines were dropped, and perhaps the block", dropped)
	}
	var entries []entry
	want, hasBlock := 3*len(flood)+1, false
	for lines, seen := bufio.NewScanner(reader), 0; seen < want && lines.Scan(); {
		var line entry
		must(t, json.Unmarshal(lines.Bytes(), &line))
		entries, seen, hasBlock = append(entries, line), seen+1+line.Dropped, hasBlock || line.Decision == policy.Blocked
	}
	if total(entries) != want || !hasBlock {
		t.Errorf("the stream accounts for %d of %d events; the block is among them: %t", total(entries), want, hasBlock)
	}

	reader.Close()
	stream.add(flood[:1])
	stream.Flush()
	if stream.add(flood[:2]) != 2 {
		t.Error("lines for a reader that has gone are not counted")
	}
}

type writes [][]byte

func (w *writes) Write(data []byte) (int, error) {
	*w = append(*w, bytes.Clone(data))
	return len(data), nil
}

func TestStreamGetsWholeLinesThatTheDiskRefuses(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notAFolder, nil, 0o600))
	var out writes
	stream := NewStream(&out)
	for _, run := range []string{"a", "b"} {
		w := NewWriter(notAFolder, Options{Stream: stream})
		for range 100 {
			w.Record(blocked(run, "example.org:443"))
		}
		w.Close()
	}
	stream.Flush()
	for _, data := range out {
		if len(data) > pipeAtom || !bytes.HasSuffix(data, []byte("}\n")) {
			t.Fatalf("another writer could split %q", data)
		}
	}
	if lines := strings.Count(string(bytes.Join(out, nil)), "\n"); lines != 200 {
		t.Errorf("the stream has %d lines of 200", lines)
	}
}
