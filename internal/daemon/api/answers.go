package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"text/tabwriter"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/printable"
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

// Answers returns the answers that last until their runs end.
func (c *Client) Answers(ctx context.Context) ([]approvals.Remembered, error) {
	list, err := call[answerList](ctx, c, http.MethodGet, "/v1/answers", nil)
	return list.Answers, err
}

// Withdraw returns once the run has forgotten the answer, and closed what it had opened.
func (c *Client) Withdraw(ctx context.Context, id string) error {
	_, err := call[approvals.Remembered](ctx, c, http.MethodDelete, "/v1/answers/"+url.PathEscape(id), nil)
	return err
}

// PrintAnswers writes answers for a terminal, or as the API's JSON.
func PrintAnswers(out io.Writer, answers []approvals.Remembered, asJSON bool) error {
	if asJSON {
		return printJSON(out, answerList{answers})
	}
	if len(answers) == 0 {
		_, err := fmt.Fprintln(out, "No running sandbox holds an answer.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tANSWER\tRULE\tSANDBOX\tBY\tREASON")
	for _, kept := range answers {
		cells := []string{kept.ID, string(kept.Answer), kept.Rule, strings.TrimSpace(kept.Run + " " + kept.Name), kept.Approver, kept.Reason}
		for i := range cells {
			cells[i] = printable.Line(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
