//go:build unix

package sandbox

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/fdpass"
)

// startUnder starts a command under an init that sends these bytes for it, and hangs up.
func startUnder(t *testing.T, said []byte) (*Process, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	defer theirs.Close()
	go func() {
		_, files, err := fdpass.Receive(theirs, 4)
		if err == nil {
			defer fdpass.Close(files)
			_ = receiveRequest(bufio.NewReader(files[0]), new(launch))
			_, _ = files[0].Write(said)
			fdpass.CloseWrite(files[0])
		}
	}()
	box := &Sandbox{process: &process{control: ours, ended: t.Context()}}
	return box.Exec(Command{Args: []string{"true"}})
}

func reports(all ...report) []byte {
	var said bytes.Buffer
	for _, each := range all {
		_ = each.send(&said)
	}
	return said.Bytes()
}

func TestOnlyASoundReportIsAStatus(t *testing.T) {
	started := reports(report{kind: reportStarted})
	for said, want := range map[string]int{
		string(reports(report{kind: reportStopped}, report{kind: reportStopped}, report{reportExited, "0"})): 0,
		string(reports(report{reportExited, "255"}, report{reportExited, "0"})):                              255,
		string(reports(report{reportExited, "256"})):                                                         statusKilled,
		string(reports(report{reportExited, "-1"})):                                                          statusKilled,
		string(reports(report{reportExited, ""})):                                                            statusKilled,
		string([]byte{byte(reportExited), 0x10, 0x01}) + strings.Repeat("0", maxReportText+1):                statusKilled,
		"": statusKilled,
	} {
		if process, err := startUnder(t, append(started[:len(started):len(started)], said...)); err != nil {
			t.Errorf("%.20q: %v", said, err)
		} else if got := process.Wait(); got != want {
			t.Errorf("%.20q: got %d, want %d", said, got, want)
		}
	}
}

func FuzzACommandsReports(f *testing.F) {
	f.Add(reports(report{reportStarted, "7"}, report{kind: reportStopped}, report{reportExited, "3"}))
	f.Add(reports(report{reportNotFound, "\x1b[2J"}))
	f.Add(reports(report{kind: reportStarted}, report{kind: reportReady}, report{reportDropped, "0"}))
	f.Fuzz(func(t *testing.T, said []byte) {
		process, err := startUnder(t, said)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\r\n\x00") {
				t.Errorf("the error %q could act on a terminal", err)
			}
		} else if status := process.Wait(); status < 0 || status > 255 || said[0] != byte(reportStarted) {
			t.Errorf("it counts as started, and has status %d", status)
		}
	})
}
