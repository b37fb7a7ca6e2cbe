package policy_test

import (
	"fmt"
	"log"

	"github.com/egressbox/egressbox/policy"
)

func Example() {
	allow, err := policy.ParseAllowRule("*.example.com:443")
	if err != nil {
		log.Fatal(err)
	}
	deny, err := policy.ParseDenyRule("admin.example.com")
	if err != nil {
		log.Fatal(err)
	}
	rules := policy.Compile(policy.Settings{Allow: []policy.Rule{allow}, Deny: []policy.Rule{deny}})

	for _, text := range []string{"API.example.com", "admin.example.com", "example.org"} {
		target, err := policy.ParseTarget(text, 443)
		if err != nil {
			log.Fatal(err)
		}
		verdict := rules.Check(target)
		fmt.Println(target, verdict.Decision, verdict.Reason)
	}
	// Output:
	// api.example.com:443 allowed allowlist
	// admin.example.com:443 blocked denylist
	// example.org:443 deferred not_listed
}
