package approvals

import "testing"

func FuzzReply(f *testing.F) {
	for _, seed := range []string{`{"decision": "once"}`, `{"decision": "save", "why": 1}`, `{"decision": "ONCE"}`, `{"decision": 1}`, `{"reason": [], "decision": "deny"}`, `null`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		reply, err := decodeReply(body)
		answer := reply.Answer
		if (err == nil) == (answer == "") {
			t.Fatalf("got %q and %v", answer, err)
		}
		var settled Answer
		err = deliver(Question{Kind: KindCommand}, reply, func(given Reply) error { settled = given.Answer; return nil })
		if (err == nil) != (settled == Once || settled == Deny) {
			t.Errorf("%q settled a command as %q, with %v", answer, settled, err)
		}
	})
}
