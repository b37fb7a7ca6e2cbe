package broker

import (
	"bytes"
	"net/url"
	"strings"
	"testing"
)

func FuzzHasParameter(f *testing.F) {
	for _, seed := range []string{"service=git-receive-pack", "a=1&%5FMethod=PUT&a", "a=%zz&b=+", "a;b=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		strict, _ := url.ParseQuery(query) // it returns the pairs that it could read
		for name, values := range strict {
			if !hasParameter(&url.URL{RawQuery: query}, func(seenName, seenValue string) bool {
				return seenName == strings.ToLower(name) && seenValue == strings.ToLower(values[0])
			}) {
				t.Errorf("missed %q=%q", name, values[0])
			}
		}
	})
}

func FuzzRememberUploads(f *testing.F) {
	f.Add([]byte(`{"objects": [{"actions": {"upload": {"href": "https://a.test/o?k=1"}, "verify": {"href": "http://a.test:81"}}}]}`))
	f.Add([]byte(`{"objects": [{}, {"actions": {"upload": {"href": "/relative"}}}]}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var known uploads
		known.remember(bytes.NewReader(reply), nil)
		for approved := range known.approved {
			if !approved.target.Host.IsValid() || approved.target.Port == 0 {
				t.Errorf("approved %+v", approved)
			}
		}
	})
}
