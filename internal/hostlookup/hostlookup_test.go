package hostlookup

import "testing"

func TestHostsFileAnswersForOneLabel(t *testing.T) {
	found, err := Resolver{}.LookupNetIP(t.Context(), "ip", "localhost.")
	if err != nil || !found[0].IsLoopback() {
		t.Error(found, err)
	}
}
