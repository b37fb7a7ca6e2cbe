package approvals

import "testing"

func FuzzReply(f *testing.F) {
	for _, seed := range []string{`{"decision": "once"}`, `{"decision": "save", "why": 1}`, `{"decision": "ONCE"}`, `{"decision": 1}`, `null`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, err := decodeReply(body)
		if (err == nil) == (answer == "") {
			t.Fatalf("got %q and %v", answer, err)
		}
		var settled Answer
		err = deliver(Question{Kind: KindCommand}, answer, func(given Answer) error { settled = given; return nil })
		if (err == nil) != (settled == Once || settled == Deny) {
			t.Errorf("%q settled a command as %q, with %v", answer, settled, err)
		}
	})
}
