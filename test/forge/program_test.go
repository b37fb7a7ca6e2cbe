//go:build linux

package forge_test

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAQuestionAboutAPushNamesGit(t *testing.T) {
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, "")
	result, _ := b.run("once", clone("https://github.com/acme/app")+"git push origin HEAD:topic")
	result.WantStatus(0)
	if p := b.asked[0].Program; p == nil || !strings.Contains(p.String(), ", from git push origin HEAD:topic") {
		t.Errorf("the question names %v", p)
	}
}
