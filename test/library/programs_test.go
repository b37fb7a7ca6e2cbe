//go:build linux

package library_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// buildElsewhere builds a program in a module of its own, and returns the binary's content.
func buildElsewhere(t *testing.T, source string) string {
	t.Helper()
	checkout, err := filepath.Abs("../..")
	must(t, err)
	read := func(path string) string {
		content, err := os.ReadFile(path)
		must(t, err)
		return string(content)
	}
	// The requirements are those that `go mod tidy` would fetch.
	const module = "github.com/egressbox/egressbox"
	goMod := strings.Replace(read(checkout+"/go.mod"), module, "example.com/other", 1) +
		"require " + module + " v0.0.0\nreplace " + module + ` => "` + checkout + "\"\n"
	dir := t.TempDir()
	for name, content := range map[string]string{"main.go": source, "go.mod": goMod, "go.sum": read(checkout + "/go.sum")} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	build := exec.Command(testneed.Program(t, "go", "golang-go"), "build", "-trimpath", "-ldflags=-s -w", "-o", "program")
	build.Dir, build.Env = dir, append(build.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return read(dir + "/program")
}

func TestTheReadmesProgram(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	readme, err := os.ReadFile("../../README.md")
	must(t, err)
	source := regexp.MustCompile("(?s)```go\n(.*?)```").FindStringSubmatch(string(readme))[1]
	if lines := len(regexp.MustCompile(`(?m)^.+$`).FindAllString(source, -1)); lines > 15 {
		t.Errorf("it has grown to %d lines", lines)
	}
	program := buildElsewhere(t, source)
	allowed, refused, approved := testnet.ClaimHost(t, "example.com").Web(), testnet.ClaimHost(t, "example.org").Web(), testnet.ClaimHost(t, "example.net").Web()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		if u.Backend == testnet.Bwrap {
			u = u.WithEnv("EGRESSBOX_NETWORK=open") // the user's, and so not this program's
		}
		result := u.Exec(u.WriteFile("~/program", program)).WantStatus(0).WantStderr("403")
		if strings.Count(result.Stderr, testnet.Greeting) != 2 || result.Stdout != "" || strings.Contains(result.Stderr, "egressbox: ") {
			t.Errorf("want two greetings, and no line of egressbox's own:\n%s", result)
		}
		allowed.WantReached()
		approved.WantReached()
		refused.WantUntouched()
	})
}

func TestAProgramThatForgetsInitGetsAnError(t *testing.T) {
	program := buildElsewhere(t, `package main

import (
	"log"
	"os"

	"github.com/egressbox/egressbox/sandbox"
)

func main() {
	if len(os.Args) > 1 {
		log.Fatal("it was started again")
	}
	_, err := sandbox.Start(sandbox.Plan{Command: []string{"true"}}, sandbox.Options{})
	log.Fatal(err)
}`)
	u := testnet.NewUser(t, testnet.Ordinary)
	u.Exec(u.WriteFile("~/program", program)).WantStatus(1).WantStderr("sandbox.Init was not called").WantAbsent("started again")
}
