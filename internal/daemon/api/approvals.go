package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
)

// answerWait is how long a run may take to put an answer in force and save it.
const answerWait = 15 * time.Second

type questionList struct {
	Approvals []approvals.Question `json:"approvals"`
}

// answered is the reply to an answer, and the data of an "answer" event.
type answered struct {
	ID       string           `json:"id"`
	Decision approvals.Answer `json:"decision,omitempty"`
	// The rest is only in the event, since the run says it after it has confirmed the answer.
	Reason    string `json:"reason,omitempty"`
	Approver  string `json:"approver,omitempty"`
	Abandoned bool   `json:"abandoned,omitempty"`
}

// isApprover reports whether runs should wait for the reader's answers.
func isApprover(r *http.Request) (bool, error) {
	switch given := r.URL.Query()["approver"]; {
	case given == nil || slices.Equal(given, []string{"true"}):
		return true, nil
	case slices.Equal(given, []string{"false"}):
		return false, nil
	default:
		return false, refuse(http.StatusBadRequest, "approver must be true or false; a reader that only listens sends approver=false")
	}
}

// wayOf names the approver for the log. Whoever has the token could pass for the command.
func (s *Server) wayOf(r *http.Request) string {
	switch {
	case s.credentials.accessOf(r) == signedIn:
		return "page"
	case r.UserAgent() == commandAgent:
		return "cli"
	default:
		return "api"
	}
}

func (s *Server) listApprovals(w http.ResponseWriter, r *http.Request) error {
	answers, err := isApprover(r)
	if err != nil {
		return err
	}
	if answers {
		s.feed.noteListRead()
		s.hub.PushPresence()
	}
	return reply(w, questionList{s.hub.Questions()})
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[approvals.Reply](r, `{"decision": "once"}`)
	if err != nil {
		return err
	}
	if !(approvals.Question{Kind: approvals.KindNetwork}).Accepts(body.Answer) {
		return refuse(http.StatusBadRequest, "the decision must be once, run, save, save-project, deny or save-deny")
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerWait)
	defer cancel()
	id := r.PathValue("id")
	switch err := s.hub.Answer(ctx, id, body.Via(s.wayOf(r))); {
	case err == nil:
		return reply(w, answered{ID: id, Decision: body.Answer})
	case errors.Is(err, runlink.ErrUnknown):
		return refuse(http.StatusNotFound, "%v; list the open ones with: egressbox approvals", err)
	case errors.Is(err, approvals.ErrSettled):
		return refuse(http.StatusConflict, "%v", err)
	case errors.Is(err, approvals.ErrBadAnswer):
		return refuse(http.StatusBadRequest, "%v; a command or an action takes once or deny", err)
	case errors.Is(err, runlink.ErrNoReply):
		return refuse(http.StatusGatewayTimeout, "%v", err)
	default:
		return err
	}
}

func (s *Server) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	s.catchUp(r)
	return reply(w, map[string][]runlink.Sandbox{"sandboxes": s.hub.Sandboxes()})
}
