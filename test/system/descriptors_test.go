//go:build linux

package system

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestOnlyDescriptorsThatWereAskedForArePassed(t *testing.T) {
	testneed.Program(t, "zsh", "zsh")
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		if u.Account == testnet.Root {
			u = u.WithBackend(testnet.Builtin)
		}
		u.WriteFile("~/outside", "from home\n")
		for verb, box := range map[string]string{"run": "--", "exec": start(t, u) + " --"} {
			u := u.WithEnv("verb="+verb, "box="+box)
			shell := func(script string) testnet.Result { return u.Exec("bash", "-ec", script) }
			shell(`egressbox $verb $box paste <(echo a) <(echo b)
				egressbox $verb $box dd status=none if=/dev/fd/3 3<~/outside
				echo tee | egressbox $verb $box tee >(tr a-z A-Z) | sort
				egressbox $verb --pass-fd 3 --pass-fd 9 $box sh -c 'cat <&3 >&9; ls /proc/$$/fd' 3<~/outside 7<~/outside 9>~/copy; cat ~/copy
				zsh -c 'egressbox $verb ${=box} cat <(echo zsh)'
				script -qec "bash -c 'egressbox $verb $box cat <(echo terminal)'" /dev/null`).
				WantStatus(0).WantStdout("a\tb\nfrom home\nTEE\ntee\n0\n1\n2\n3\n9\nfrom home\nzsh\nterminal").WantAbsent("egressbox:")
			shell(`egressbox $verb $box sh -c 'cat /dev/fd/3' 3<~/outside`).WantFailure().WantAbsent("from home").WantStderr("add --pass-fd 3")
			for script, why := range map[string]string{
				`egressbox $verb --pass-fd 3 $box true 3</`:                              "it is a folder",
				`egressbox $verb --pass-fd 8 $box true`:                                  "not passed to egressbox",
				`egressbox $verb --pass-fd 1 $box true`:                                  "from 3 to 1023",
				`egressbox $verb --report /dev/fd/3 $box tee /dev/fd/4 3>~/report 4>&3`:  "could forge it",
				`script -qec "egressbox $verb --pass-fd 3 $box true 3>&1" /dev/null >&2`: "it is a terminal",
			} {
				shell(script).WantStatus(125).WantStderr(why)
			}
		}
	})
}
