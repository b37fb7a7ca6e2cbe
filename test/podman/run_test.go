//go:build linux

package podman_test

import (
	"slices"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const unmasked = "--security-opt=systempaths=unconfined"

// noUserNamespaces refuses what Docker's default profile does: clone and unshare with CLONE_NEWUSER, and clone3.
const noUserNamespaces = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
	{"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
	{"names": ["clone", "unshare"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 268435456, "valueTwo": 268435456, "op": "SCMP_CMP_MASKED_EQ"}]}]}`

func TestRunInsideAContainer(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		const script = `for backend in bwrap builtin; do
			egressbox run --backend $backend --allow $1 -- sh -c "echo $backend \$(hostname) \$(hostname -i) \$(curl -sS --noproxy '*' http://$1); ! curl -fsS http://$2"
		done`
		greeting := " box 127.0.0.1 " + testnet.Greeting
		e.podman("run", "--rm", "--hostname=box", "--workdir=/project", "--security-opt=unmask=/proc/*", image, "sh", "-ec", script, "sh", allowed.Name, other.Name).
			WantStatus(0).WantStdout("bwrap"+greeting, "builtin"+greeting)
		other.WantUntouched()
	})
}

func TestRunNamesWhatAContainerForbidsAndTheFixWorks(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		run := func(options []string) testnet.Result {
			return e.podman(slices.Concat([]string{"run", "--rm", "--network=none", "--workdir=/project"}, options, []string{image, "egressbox", "run", "echo", "inside"})...)
		}
		for _, c := range []struct {
			broken, fixed []string
			advice        string
		}{
			{nil, []string{unmasked}, "--security-opt systempaths=unconfined"},
			{[]string{unmasked, "--cap-drop=all"}, []string{unmasked, "--cap-drop=all", "--cap-add=SETFCAP"}, "--cap-add SETFCAP"},
			{
				[]string{unmasked, "--security-opt=seccomp=" + e.WriteFile("seccomp.json", noUserNamespaces)},
				[]string{unmasked, "--security-opt=seccomp=unconfined"}, "--security-opt seccomp=unconfined",
			},
		} {
			run(c.broken).WantStatus(125).WantStderr(c.advice).WantAbsent("hostname").WantAbsent("inside\n")
			run(c.fixed).WantStatus(0).WantStdout("inside\n")
		}
	})
}
