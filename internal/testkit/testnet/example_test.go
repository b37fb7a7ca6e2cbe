package testnet_test

import (
	"fmt"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// This is the whole of a demo's main function.
func ExampleProgram() {
	testnet.Program(testnet.Options{}, func(t testnet.T) {
		host, user := testnet.NewHost(t).Web(), testnet.NewUser(t, testnet.Ordinary)
		result := user.Run("run", "--allow", host.Name, "--", "curl", "-sS", "https://"+host.Name)
		fmt.Print(result.WantStatus(0).Stdout)
	})
}
