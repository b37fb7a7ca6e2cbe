//go:build linux

package process_test

import (
	"fmt"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheExitStatusIsTheCommands(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(t *testing.T, u *testnet.User) {
		for script, status := range map[string]int{
			"true": 0, "exit 1": 1, "exit 125": 125, "exit 255": 255,
			"kill -TERM $$": 143, "kill -KILL $$": 137, "kill -PIPE $$": 141,
			"(exit 9 &) | cat; exit 3": 3, // an orphan's status is not the command's
		} {
			result := u.Run(shell(script)...).WantStatus(status)
			if u.Backend != "app" && result.Stdout+result.Stderr != "" {
				t.Errorf("egressbox should be silent\n%s", result)
			}
		}
	})
}

func TestACommandThatCannotStartIsNamed(t *testing.T) {
	t.Parallel()
	forEachLauncher(t, func(_ *testing.T, u *testnet.User) {
		u.WriteFile("data", "text")
		u.WriteFile("orphaned", "#!/no/such/interpreter\n")
		u.Mkdir("folder")
		for command, status := range map[string]int{"no-such-program": 127, "./absent": 127, "./data": 126, "./folder": 126, "./orphaned": 126} {
			u.Run("run", "--", command).WantStatus(status).WantStderr(command)
		}
	})
}

func TestBadInputStopsTheRunBeforeTheCommand(t *testing.T) {
	t.Parallel()
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		refuse := func(flags []string, texts ...string) {
			t.Helper()
			result := u.Run(append(append([]string{"run"}, flags...), "--", "touch", "ran")...).WantStatus(125).WantStderr(texts...)
			if u.Exists("ran") || result.Stdout != "" {
				t.Fatalf("the command ran, or standard output was used\n%s", result)
			}
		}
		refuse([]string{"--allow", ".example.com"}, "--allow", "*.example.com")
		refuse([]string{"--allow", "https://example.com/path"}, "--allow", "example.com")
		refuse([]string{"--allow", "*"}, "--network open")
		refuse([]string{"--allow", "localhost"}, "port")
		refuse([]string{"--deny", "example.com:0"}, "--deny", "65535")
		refuse([]string{"--alow", "example.com"}, "--alow", "--allow")
		refuse([]string{"--network", "of"}, "--network", "off")
		refuse([]string{"--backend", "seatbelt"}, "seatbelt", "builtin")
		refuse([]string{"--env", "=x"}, "--env")
		refuse([]string{"--config", "absent.json"}, "absent.json")
		for secondLine, fix := range map[string]string{
			`"allowDomains": []`:                 "allowedDomains",
			`"allowedDomains": [".example.com"]`: "*.example.com",
			`"allowedDomains": 7`:                "list",
			`"allowedDomains": ["a.test" "b"]`:   "comma",
		} {
			u.WriteSettings("{\"network\": {\n" + secondLine + "\n}}")
			refuse(nil, "sandbox.json:2", fix)
		}
		u.WriteFile("~/good.json", "{}")
		u.Run("run", "--config", u.Path("~/good.json"), "--", "touch", "ran").WantStatus(0)
		if !u.Exists("ran") {
			t.Error("with good settings the command did not run")
		}
	})
}

func TestWithUserNamespacesOffNothingRuns(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "unshare", "util-linux")
	testneed.Program(t, "setpriv", "util-linux")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		// The limit is that of a user namespace made here, and goes with it.
		withLimit := func(limit int, backend testnet.Backend) testnet.Result {
			script := fmt.Sprintf("echo %d >/proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all --ambient-caps=-all egressbox run --backend %s -- touch ran", limit, backend)
			return u.Exec("unshare", "--map-current-user", "--keep-caps", "sh", "-c", script)
		}
		for _, backend := range []testnet.Backend{u.Backend, "auto"} {
			withLimit(0, backend).WantStatus(125).WantStderr("user namespaces are switched off", "sysctl -w user.max_user_namespaces")
		}
		if u.Exists("ran") {
			t.Fatal("the command ran")
		}
		withLimit(100, u.Backend).WantStatus(0)
		if !u.Exists("ran") {
			t.Error("with namespaces on, the command did not run")
		}
	})
}
