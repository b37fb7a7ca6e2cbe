package sandbox_test

import (
	"fmt"
	"log"
	"os"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
	"github.com/egressbox/egressbox/sandbox"
)

// This runs curl where it can reach example.com and nothing else.
func Example() {
	sandbox.Init() // first in main

	rule, err := policy.ParseAllowRule("example.com")
	if err != nil {
		log.Fatal(err)
	}
	box, err := sandbox.Start(sandbox.Plan{
		Command: []string{"curl", "https://example.com"},
		Env:     []string{"PATH=/usr/bin"},
		Mounts: []sandbox.Mount{
			{Kind: sandbox.ReadOnly, Path: "/usr", Source: "/usr"},
			{Kind: sandbox.ReadOnly, Path: "/etc/ssl", Source: "/etc/ssl"},
			{Kind: sandbox.Symlink, Path: "/lib", Source: "usr/lib"},
			{Kind: sandbox.Symlink, Path: "/lib64", Source: "usr/lib64"},
		},
	}, sandbox.Options{Stdout: os.Stdout, Stderr: os.Stderr, ProxyVariables: true})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Network.Close()

	filter := proxy.New(proxy.Options{Decider: policy.Compile(policy.Settings{Allow: []policy.Rule{rule}})})
	defer filter.Close()
	go func() { _ = filter.Serve(box.Network.Proxy[0]) }()
	fmt.Println("exit status", box.Wait())
}
