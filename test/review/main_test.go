//go:build linux

// Package review_test runs the command gate and --overlay with the real binary.
package review_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// An approver is a webhook that gives one answer to every question.
type approver struct {
	url string

	mu    sync.Mutex
	asked []approvals.Question
}

func newApprover(t *testing.T, decision string) *approver {
	a := &approver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Data approvals.Question }
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			t.Error(err)
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.asked = append(a.asked, message.Data)
		fmt.Fprintf(w, `{"decision": %q}`, decision)
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

// take returns the questions since it was last called.
func (a *approver) take() []approvals.Question {
	a.mu.Lock()
	defer a.mu.Unlock()
	asked := a.asked
	a.asked = nil
	return asked
}

func (a *approver) wantOne(t *testing.T) approvals.Question {
	t.Helper()
	asked := a.take()
	if len(asked) != 1 {
		t.Fatalf("want one question, got %+v", asked)
	}
	return asked[0]
}

func (a *approver) wantNone(t *testing.T) {
	t.Helper()
	if asked := a.take(); len(asked) != 0 {
		t.Fatalf("want no question, got %+v", asked)
	}
}
