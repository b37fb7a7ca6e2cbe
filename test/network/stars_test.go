//go:build linux

package network_test

import (
	"fmt"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAStarStaysWithinItsLabel(t *testing.T) {
	t.Parallel()
	u, cloud := newUser(t), testnet.NewHost(t).Web()
	region, bucket, deeper, judged := cloud.Subdomain("ec2.eu"), cloud.Subdomain("mine.s3"), cloud.Subdomain("ec2.mine.s3"), cloud.Subdomain("api-1")
	u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": ["ec2.*.%s", "api-*.%[1]s"],
		"requests": [{"host": "api-*.%[1]s", "path": "/private", "decision": "deny"}]}}`, cloud.Name))
	b := start(t, u)
	b.wantUnreachable(bucket)
	b.wantUnreachable(deeper)
	cloud.WantUntouched()
	b.wantReachable(region)
	b.wantOutput(byVariables.curl+"https://"+judged, testnet.Greeting)
	b.wantFailure(byVariables.curl+"https://"+judged+"/private", "egressbox policy")
	b.finish().WantStderr("--allow "+bucket+",", "--allow "+deeper+",")
	u.Run("log", "--suggest").WantStatus(0).WantStdout(`"` + region + `"`).WantAbsent(`"*`)

	u.WriteSettings(`{"network": {"allowedDomains": ["ec2.*.amazonaws.com"]}}`)
	u.Run("config", "check").WantStatus(0).WantAbsent("anyone")
	u.WriteSettings(`{"network": {"allowedDomains": ["*.amazonaws.com"]}}`)
	u.Run("config", "check").WantStatus(0).WantStderr("anyone can get a name under *.amazonaws.com")
}

func TestGitGetsACredentialForAHostWithAStar(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	u := newUser(t).WithEnv("STARRED=first-real-secret", "PLAIN=second-real-secret")
	u.WriteSettings(`{"credentials": [
		{"env": "STARRED", "hosts": ["git-*.forge.test"], "from": {"env": "STARRED"}},
		{"env": "PLAIN", "hosts": ["main.forge.test"], "from": {"env": "PLAIN"}}]}`)
	u.Run("run", "--", "sh", "-exc", `fill() { echo url=https://$1 | git credential fill; }
		fill git-1.forge.test | grep -Fx "password=$STARRED"; fill main.forge.test | grep -Fx "password=$PLAIN"`).WantStatus(0).WantAbsent("real-secret")
}
