package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
)

type answerList struct {
	Answers []approvals.Remembered `json:"answers"`
}

func (s *Server) listAnswers(w http.ResponseWriter, r *http.Request) error {
	s.catchUp(r)
	return reply(w, answerList{s.hub.Answers()})
}

func (s *Server) withdrawAnswer(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), answerWait)
	defer cancel()
	switch withdrawn, err := s.hub.WithdrawAnswer(ctx, r.PathValue("id")); {
	case err == nil:
		s.feed.publish(frame("withdrawn", withdrawn))
		return reply(w, withdrawn)
	case errors.Is(err, runlink.ErrNotRemembered):
		return refuse(http.StatusNotFound, "%v; list them with: egressbox approvals answers", err)
	default:
		return refuse(http.StatusGatewayTimeout, "%v", err)
	}
}
