//go:build unix

package live

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/egressbox/egressbox/internal/fdpass"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func register(t *testing.T, r Registry, id, name string) *Entry {
	t.Helper()
	entry, err := r.Register(Info{ID: id, Name: name, StartedAt: time.Now()})
	must(t, err)
	t.Cleanup(entry.Close)
	return entry
}

func TestWhatIsLeftOfASandboxIsToldOnce(t *testing.T) {
	r := In(t.TempDir())
	register(t, r, "1", "alive")
	register(t, r, "2", "silent").Close()
	ended := register(t, r, "3", "ended")
	ended.Hold("shown")
	if got := ended.Take(); !slices.Equal(got, []string{"shown"}) {
		t.Errorf("took %q", got)
	}
	ended.Hold("last\nwords")
	ended.Close()
	must(t, register(t, r, "4", "killed").lock.Close())
	// An owner has made this record, and is about to lock it.
	must(t, os.WriteFile(r.path("5", recordSuffix), nil, 0o600))

	alive, gone, err := r.List()
	if err != nil || len(alive) != 1 || len(gone) != 2 || !slices.Equal(gone[0].Notices, []string{"last\nwords"}) {
		t.Fatalf("got %v, %v, %v", alive, gone, err)
	}
	for wanted, want := range map[string]string{"alive": "<nil>", "1": "<nil>", "ended": "has ended", "killed": "was killed", "silent": "no live sandbox", "": "no live sandbox"} {
		if _, err := Choose(wanted, alive, gone); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", wanted, err)
		}
	}
	if _, gone, _ = r.List(); len(gone) > 0 {
		t.Errorf("%v is told again", gone)
	}
	if left, _ := os.ReadDir(string(r)); len(left) != 3 {
		t.Errorf("left are %v", left)
	}
}

func TestAnEmptyNameChoosesNoSandbox(t *testing.T) {
	if _, err := Choose("", []Info{{ID: "1"}}, []Ended{{Info: Info{ID: "2"}}}); !strings.Contains(fmt.Sprint(err), "no live sandbox") {
		t.Errorf("got %v", err)
	}
}

func TestClaimRefusesANameInUseAndTooMany(t *testing.T) {
	r := In(t.TempDir())
	claim := func(name string) error {
		entry, _, err := r.Claim(Info{ID: "new", Name: name})
		if err == nil {
			entry.Close()
		}
		return err
	}
	register(t, r, "0", "taken")
	for i := 1; i < maxSandboxes-1; i++ {
		register(t, r, fmt.Sprint(i), "")
	}
	for name, isFree := range map[string]bool{"taken": false, "0": false, "": true, "other": true} {
		if err := claim(name); (err == nil) != isFree {
			t.Errorf("%q: got %v", name, err)
		}
	}
	register(t, r, "last", "")
	if err := claim("other"); !strings.Contains(fmt.Sprint(err), "is the most") {
		t.Errorf("got %v", err)
	}
}

func TestHeldNoticesAreBoundedAndKeepBothEnds(t *testing.T) {
	r := In(t.TempDir())
	entry := register(t, r, "1", "")
	for i := range 1000 {
		entry.Hold(fmt.Sprint(i))
	}
	entry.Close()
	_, gone, err := r.List()
	must(t, err)
	if got := gone[0].Notices; len(got) > maxHeldNotices || got[0] != "0" || got[len(got)-1] != "999" || strings.Count(fmt.Sprint(got), "dropped") != 1 {
		t.Errorf("kept are %q", got)
	}
}

func TestACallCarriesBytesAndFilesWithinItsLimits(t *testing.T) {
	r := In(t.TempDir())
	entry := register(t, r, "1", "")
	caller, err := r.Dial(Info{ID: "1"})
	must(t, err)
	defer caller.Close()
	owner, err := entry.Accept()
	must(t, err)
	defer owner.Close()

	if err := caller.Send(Message{Line: strings.Repeat("x", maxMessage)}); !errors.Is(err, errTooLong) {
		t.Errorf("got %v", err)
	}
	sent := Message{Exec: &Exec{Words: Words{Args: Bytes([]string{"caf\xe9", ""})}, Timeout: time.Second}}
	must(t, caller.Send(sent, slices.Repeat([]*os.File{os.Stdin}, maxFiles)...))
	got, files, err := owner.Receive()
	if fdpass.Close(files); err != nil || len(files) != maxFiles || !cmp.Equal(sent.Exec, got.Exec) {
		t.Errorf("got %+v with %d files, %v", got.Exec, len(files), err)
	}
	must(t, fdpass.Send(caller.socket, version+1))
	if _, _, err := owner.Receive(); !strings.Contains(fmt.Sprint(err), "another version") {
		t.Errorf("got %v", err)
	}
	must(t, caller.Send(sent, slices.Repeat([]*os.File{os.Stdin}, maxFiles+1)...))
	if _, files, err := owner.Receive(); !errors.Is(err, fdpass.ErrCutShort) || files != nil {
		t.Errorf("got %v and %v", files, err)
	}
	if _, err := decode(bytes.NewReader(binary.BigEndian.AppendUint32(nil, maxMessage+1))); !errors.Is(err, errTooLong) {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, body := range []string{
		`{"exec": {"args": ["dHJ1ZQ=="], "timeout": 1}}`, `{"publish": [0, 3000]}`, `{"event": {"host": "a.test", "port": 443}}`,
		`{"question": {"id": "a", "host": "::1"}}`, `{"done": {"status": 1, "report": {"blocked": [{"host": "a.test"}]}}}`, `null`,
	} {
		f.Add(uint32(len(body)), []byte(body))
	}
	f.Fuzz(func(t *testing.T, length uint32, body []byte) {
		stream := bytes.NewReader(append(binary.BigEndian.AppendUint32(nil, length), body...))
		message, err := decode(stream)
		if err != nil {
			return
		}
		if stream.Len() != len(body)-int(length) {
			t.Errorf("%d of %d bytes are left after a message of %d", stream.Len(), len(body), length)
		}
		// Events and reports are passed on, so what was taken has to be fit to write.
		if again, err := json.Marshal(message); err != nil || json.Unmarshal(again, new(Message)) != nil {
			t.Errorf("it was written again as %s: %v", again, err)
		}
	})
}
