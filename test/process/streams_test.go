//go:build linux

package process_test

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestArgumentsAndVariablesArriveByteForByte(t *testing.T) {
	t.Parallel()
	var everyByte []byte
	for char := range 255 {
		everyByte = append(everyByte, byte(char+1))
	}
	args := []string{"", " ", "--", "--allow", "-c", "--help", "$HOME", "`id`", "*", "~", `'"\`, "a\nb", string(everyByte), strings.Repeat("long", 25000)}
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		for _, start := range [][]string{{"run", "--", "printf", `%s\0`}, {"run", "printf", `%s\0`}} {
			if result := u.Run(append(start, args...)...).WantStatus(0); result.Stdout != strings.Join(args, "\x00")+"\x00" {
				t.Errorf("the arguments changed\n%s", result)
			}
		}
		result := u.WithEnv("PASSED_TOKEN="+string(everyByte), "OTHER_TOKEN=hidden").Run("run", "--env", "PASSED_TOKEN", "--env", "SET=a=b, c", "--", "env", "-0")
		result.WantStatus(0).WantStdout("PASSED_TOKEN="+string(everyByte)+"\x00", "SET=a=b, c\x00").WantAbsent("OTHER_TOKEN")
	})
}

func TestPipesCarryEveryByte(t *testing.T) {
	t.Parallel()
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		result := u.WithStdin(string(data)).Run(shell("tee copy && cat copy >&2")...).WantStatus(0)
		if result.Stdout != string(data) || !strings.HasSuffix(result.Stderr, string(data)) {
			t.Errorf("%d bytes came back as %d on standard output and %d on standard error", len(data), len(result.Stdout), len(result.Stderr))
		}
	})
}

func TestARunBehavesInAPipeline(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		for script, want := range map[string]string{
			// The reader leaves, and the writer ends by SIGPIPE.
			"exec 3>&1; { egressbox run -- yes; echo $? >&3; } | head -n1 >/dev/null": "141\n",
			// What the command does not read is left for the next one.
			"printf 'a\\nb\\n' | { egressbox run -- sh -c 'read x'; cat; }":                    "b\n",
			"echo a >log; egressbox run -- echo b >>log; cat log":                              "a\nb\n",
			"egressbox run -- cat <&-; echo $?":                                                "0\n",
			"exec 7</dev/null; egressbox run -- sh -c 'test -e /dev/fd/7'; echo $?":            "1\n",
			"umask 027; ulimit -Sn 321; egressbox run -- sh -c 'umask; ulimit -Sn'":            "0027\n321\n",
			"trap '' HUP; egressbox run -- sh -c 'kill -HUP $$; echo the hang-up was ignored'": "the hang-up was ignored\n",
		} {
			if result := u.Exec("sh", "-c", script); result.Stdout != want {
				t.Errorf("want %q\n%s", want, result)
			}
		}

		talk := u.Start("run", "--", "cat")
		for _, line := range []string{"first", "second"} {
			_, err := io.WriteString(talk.Stdin, line+"\n")
			must(t, err)
			talk.WaitFor(line)
		}
		must(t, talk.Stdin.Close())
		talk.Wait().WantStatus(0)
	})
}
