package login

import (
	"encoding/json"
	"testing"
	"time"
)

// Two requests may be answered from one grant at once, and concurrent writes to a map end the process.
func TestAReplyCountsDownWithoutWritingToTheGrant(t *testing.T) {
	var g grant
	if err := g.take([]byte(`{"access_token": "real", "expires_in": 3600}`)); err != nil {
		t.Fatal(err)
	}
	g.Expires = time.Now().Add(-time.Hour)
	var reply map[string]json.RawMessage
	if err := json.Unmarshal(g.replyNow(), &reply); err != nil || string(reply["expires_in"]) != "0" || reply["access_token"] == nil {
		t.Errorf("got %s (%v)", reply, err)
	}
	if kept := string(g.Reply["expires_in"]); kept != "3600" {
		t.Errorf("the grant now holds %s", kept)
	}
}
