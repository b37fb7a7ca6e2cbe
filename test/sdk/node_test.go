//go:build linux

package sdk_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheNodeClient(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	testneed.Program(t, "flock", "util-linux")
	files, err := filepath.Glob(source + "/test/*.js")
	must(t, err)
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		installClient(t, u)
		for _, file := range files {
			u.WriteFile("~/app/test/"+filepath.Base(file), read(t, file))
		}
		tests, err := filepath.Glob(u.Path("~/app/test/*.test.js"))
		must(t, err)
		reached, untouched := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		u.WithDir("~/app").WithTimeout(3*time.Minute).
			WithEnv("REACHED_HOST="+reached.Name, "UNTOUCHED_HOST="+untouched.Name, "GREETING="+testnet.Greeting).
			Exec("node", append([]string{"--test", "--test-reporter=spec"}, tests...)...).
			WantStatus(0).WantStdout("skipped 0", "cancelled 0")
		reached.WantReached()
		untouched.WantUntouched()
	})
}

func TestTheTypesAndAwaitUsing(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	installClient(t, u)
	modules, err := filepath.Abs(source + "/node_modules")
	must(t, err)
	u.WriteFile("~/app/typed.ts", read(t, source+"/test/typed.ts"))
	// Not as the user, who may be unable to read the checkout.
	compile := exec.Command("node", modules+"/typescript/bin/tsc", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext",
		"--lib", "es2022,esnext.disposable", "--typeRoots", modules+"/@types", "--types", "node", "typed.ts")
	compile.Dir = u.Path("~/app")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	must(t, os.Chmod(u.Path("~/app/typed.js"), 0o644))
	u.Exec("node", u.Path("~/app/typed.js")).WantStatus(0)
}
