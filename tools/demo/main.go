// Demo shows one allowed and one blocked request from a real sandbox. It makes a
// network of its own, so it needs no internet, and it is its own HTTP client.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const clientName = "./fetch"

func main() {
	if os.Args[0] != clientName {
		testnet.Program(testnet.Options{}, show)
	} else if err := fetch(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
}

// fetch uses no proxy, which shows that a program need not know about egressbox.
func fetch(url string) error {
	client := http.Client{Transport: &http.Transport{Proxy: nil}, Timeout: 30 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func show(t testnet.T) {
	allowed, blocked := testnet.ClaimHost(t, "allowed.test").Web(), testnet.ClaimHost(t, "blocked.test").Web()
	user := testnet.NewUser(t, testnet.Ordinary)
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatalf("cannot copy the client: %v", err)
	}
	user.WriteFile(clientName, string(self))
	request := func(title string, host *testnet.Host) testnet.Result {
		args := []string{"run", "--allow", allowed.Name, "--", clientName, "https://" + host.Name + "/"}
		fmt.Printf("\n%s\n\n   $ egressbox %s\n", title, strings.Join(args, " "))
		result := user.Run(args...)
		for line := range strings.Lines(result.Stdout + result.Stderr) {
			fmt.Print("   ", line)
		}
		seen := host.Seen()
		fmt.Printf("\n   Exit status %d. What left the machine for %s: DNS queries %d, connections %d, bytes %d.\n",
			result.Status, host.Name, len(seen.Queries), len(seen.Connections), seen.Bytes)
		return result
	}

	fmt.Printf("Two web servers, %s and %s, run in a private network with no internet.\n", allowed.Name, blocked.Name)
	fmt.Printf("%s is a plain HTTPS client that ignores proxy settings. An ordinary user runs it in a sandbox.\n", clientName)

	request("1. A host that is allowed answers.", allowed).WantStatus(0).WantStdout(testnet.Greeting)
	allowed.WantReached()

	refused := request("2. Any other host is blocked, and not even its name is looked up.", blocked)
	blocked.WantUntouched()
	refused.WantFailure().WantStderr("egressbox: blocked " + blocked.Name)

	fmt.Println("\nNow try a command of your own: bin/egressbox run --allow example.com -- curl https://example.com/")
}
