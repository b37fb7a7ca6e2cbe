package approvals

import (
	"encoding/json"
	"errors"
	"fmt"
)

// maxReplyBytes bounds what a webhook or a reviewer may say.
const maxReplyBytes = 64 << 10

// decodeReply reads {"decision": "run"}, beside which other keys may stand.
func decodeReply(body []byte) (Answer, error) {
	var reply struct {
		Decision Answer `json:"decision"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.Decision == "" {
		return "", errors.New(`its reply is not JSON of the form {"decision": "once"}`)
	}
	return reply.Decision, nil
}

// deliver settles a question, and names the right answers if it was given a wrong one.
func deliver(question Question, answer Answer, settle Settle) error {
	if question.Accepts(answer) {
		return settle(answer)
	}
	choices := "once or deny"
	if question.Kind == KindNetwork {
		choices = "once, run, save, save-project, deny or save-deny"
	}
	return fmt.Errorf("it said %.40q, but this question takes %s", answer, choices)
}
