package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
)

// answerWait is how long a run may take to put an answer in force and save it.
const answerWait = 15 * time.Second

type questionList struct {
	Approvals []approvals.Question `json:"approvals"`
}

type answerBody struct {
	Decision approvals.Answer `json:"decision"`
}

// answered is the reply to an answer, and the data of an "answer" event.
type answered struct {
	ID       string           `json:"id"`
	Decision approvals.Answer `json:"decision,omitempty"`
	// Abandoned is only in the event, since the run says so after it has confirmed the answer.
	Abandoned bool `json:"abandoned,omitempty"`
}

func (s *Server) listApprovals(w http.ResponseWriter, _ *http.Request) error {
	s.feed.noteListRead()
	s.hub.PushPresence()
	return reply(w, questionList{s.hub.Questions()})
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[answerBody](r, `{"decision": "once"}`)
	if err != nil {
		return err
	}
	if !(approvals.Question{Kind: approvals.KindNetwork}).Accepts(body.Decision) {
		return refuse(http.StatusBadRequest, "the decision must be once, run, save, save-project, deny or save-deny")
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerWait)
	defer cancel()
	id := r.PathValue("id")
	switch err := s.hub.Answer(ctx, id, body.Decision); {
	case err == nil:
		return reply(w, answered{ID: id, Decision: body.Decision})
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
