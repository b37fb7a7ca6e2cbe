package approvals

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAFailureToTellOfTheEndIsReported(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "approval.closed") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.WriteHeader(http.StatusAccepted)
		_, _ = io.WriteString(w, `{"notifyClosed": true}`)
	}))
	defer server.Close()
	hook, err := NewWebhook(server.URL+"/hush", "")
	if err != nil {
		t.Fatal(err)
	}
	told := make(chan string, 1)
	desk := NewDesk(Options{Approvers: []Approver{hook}, Timeout: time.Second, Notify: func(line string) { told <- line }})
	defer desk.Close()
	want(t, desk.Decide(t.Context(), target("a.test:443")), "blocked/timeout/")
	select {
	case line := <-told:
		if !strings.Contains(line, "was not told that a question has closed: it replied with status 404") || strings.Contains(line, "hush") {
			t.Errorf("told %q", line)
		}
	case <-time.After(time.Minute):
		t.Error("nobody was told")
	}
}
