package config

import (
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// keys is built on first use, so that a run with no settings does not pay for it.
var keys = sync.OnceValue(func() []*key {
	clients := grants("clients", "The users of the shared proxy or of a gateway, by name.", mapOf(checkClientName, clientShape()), (*merger).addClients, showClients).followed()
	authority := newKey("authority", "The certificate authority of the shared proxy and of attach.", authorityShape(), (*merger).setAuthority, showAuthority).followed()
	clients.topLevelOnly, authority.topLevelOnly = true, true
	return slices.Concat(isolationKeys(), networkKeys(), filesystemKeys(), environmentKeys(), approvalKeys(), gateKeys(), []*key{
		newKey("presets", "Ready-made grants for common tools.", listOf(sourced(oneOf(presetNames))), (*merger).addPresets,
			func(s *Settings) Setting { return showWords(s, "presets", s.Presets) }).followed(),
		clients, authority,
	})
})

func isolationKeys() []*key {
	return []*key{
		scalar[Mode]{
			shape: modeShape(), place: func(s *Settings) *Mode { return &s.Isolation.Mode.Value }, tightens: inOrder(modes...),
			then: func(m *merger, mode Mode) { m.confinesIf(mode != FullAccess) },
		}.key("isolation.mode", "What a command may write. full-access means no sandbox and no filter.").fixedAtLaunch(),
		scalar[policy.Mode]{
			shape: networkModeShape(), place: func(s *Settings) *policy.Mode { return &s.Network.Policy.Mode }, tightens: inOrder(networkModes...),
			then: func(m *merger, mode policy.Mode) { m.confinesIf(mode != policy.Open) },
		}.key("isolation.network", "What a command may reach. open means any public host that is not denied.").followed(),
		scalar[sandbox.Backend]{
			shape: backendShape(), place: func(s *Settings) *sandbox.Backend { return &s.Isolation.Backend }, tightens: unchanged[sandbox.Backend],
			then: func(m *merger, backend sandbox.Backend) {
				m.confinesIf(backend != sandbox.App)
				m.adminChoseApp = m.adminChoseApp || backend == sandbox.App && m.role == administrator
			},
		}.key("isolation.backend", "What builds the sandbox. app is no boundary.").fixedAtLaunch(),
		denials("isolation.protected", "Paths that stay read-only in the project, beside .git and .egressbox.", listOf(denialShape()),
			(*merger).addProtected, func(s *Settings) Setting { return showPaths(s.Isolation.Protected) }).fixedAtLaunch(),
		permission("isolation.allowNestedNamespaces", "Lets programs make their own sandboxes. Switches Landlock off.",
			func(s *Settings) *bool { return &s.Isolation.AllowNestedNamespaces }).fixedAtLaunch(),
		permission("isolation.allowTrustService", "Lets macOS verify certificates, which bypasses the proxy.",
			func(s *Settings) *bool { return &s.Isolation.AllowTrustService }).fixedAtLaunch(),
		permission("isolation.allowFileEvents", "Allows watching folders on macOS, which may reveal hidden names.",
			func(s *Settings) *bool { return &s.Isolation.AllowFileEvents }).fixedAtLaunch(),
	}
}

func networkKeys() []*key {
	return []*key{
		newKey("network.allowedDomains", "Hosts that a command may reach.", listOf(ruleShape(policy.ParseAllowRule)),
			(*merger).addAllowed, func(s *Settings) Setting { return showRules(s.Network.Policy.Allow) }).followed(),
		denials("network.deniedDomains", "Hosts that it may never reach.", listOf(ruleShape(policy.ParseDenyRule)),
			func(m *merger, rules []policy.Rule) { m.Network.Policy.Deny = append(m.Network.Policy.Deny, rules...) },
			func(s *Settings) Setting { return showRules(s.Network.Policy.Deny) }).followed(),
		newKey("network.strictAllowlist", "Allows nothing beyond this file's allowlist and presets, by flag, approval or another file.",
			boolean(), (*merger).setStrict, showCeilings).followed(),
		grants("network.allowPrivate", "Allowed names that may resolve to private addresses.", listOf(ruleShape(parsePrivateName)),
			func(m *merger, rules []policy.Rule) {
				m.Network.Policy.Private = append(m.Network.Policy.Private, rules...)
			},
			func(s *Settings) Setting { return showRules(s.Network.Policy.Private) }).followed(),
		pathList(grants, "network.allowUnixSockets", "The host's Unix sockets that a command may connect to.", grantShape(),
			func(s *Settings) *[]Path { return &s.Network.AllowUnixSockets }).fixedAtLaunch(),
		permission("network.allowAllUnixSockets", "Lets it connect to any Unix socket that it can see.",
			func(s *Settings) *bool { return &s.Network.AllowAllUnixSockets }).fixedAtLaunch(),
		permission("network.allowLocalBinding", "Shows every port that it listens on at the host's 127.0.0.1.",
			func(s *Settings) *bool { return &s.Network.AllowLocalBinding }).fixedAtLaunch(),
		grants("network.publish", `Ports to show at the host's 127.0.0.1, as PORT or "HOSTPORT:PORT".`, listOf(sourced(publishShape())),
			(*merger).addPublished, showPublished).fixedAtLaunch(),
		newKey("network.upstreamProxy", `The proxy to go through. null: the host's proxy variables. "": none.`, upstreamShape(),
			(*merger).setUpstream, showUpstream).fixedAtLaunch(),
		scalar[bool]{shape: boolean(), place: func(s *Settings) *bool { return &s.Network.ProxyEnv }, tightens: unchanged[bool]}.
			key("network.proxyEnv", "Sets HTTP_PROXY and its kin inside the sandbox.").fixedAtLaunch(),
		newKey("network.requests", "Rules by method and path. Their hosts are intercepted.", listOf(requestRuleShape()),
			(*merger).addRequests, showRequests).followed(),
	}
}

func filesystemKeys() []*key {
	return []*key{
		pathList(grants, "filesystem.allowRead", "Paths to show read-only.", grantShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.AllowRead }).fixedAtLaunch(),
		pathList(grants, "filesystem.allowWrite", "Paths to show writable.", grantShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.AllowWrite }).fixedAtLaunch(),
		pathList(denials, "filesystem.denyRead", "Paths or globs to hide. Deny wins.", denialShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.DenyRead }).fixedAtLaunch(),
		pathList(denials, "filesystem.denyWrite", "Paths or globs to keep read-only. Deny wins.", denialShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.DenyWrite }).fixedAtLaunch(),
		pathList(grants, "filesystem.allowDevices", "Devices that a command may use: nodes, folders or globs below /dev.", deviceShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.AllowDevices }).fixedAtLaunch(),
		pathList(grants, "filesystem.keep", "Folders under home that last from run to run, for each project.", keptShape(),
			func(s *Settings) *[]Path { return &s.Filesystem.Caches }).fixedAtLaunch(),
		permission("filesystem.allowGitConfig", "Makes the user's git config readable.",
			func(s *Settings) *bool { return &s.Filesystem.AllowGitConfig }).fixedAtLaunch(),
		permission("filesystem.allowGitWrite", "Lets commits work. Hooks and config stay read-only.",
			func(s *Settings) *bool { return &s.Filesystem.AllowGitWrite }).fixedAtLaunch(),
		scalar[bool]{
			shape: boolean(), place: func(s *Settings) *bool { return &s.Filesystem.GlobsMatchExistingOnly }, tightens: inOrder(true, false),
			then: func(m *merger, lenient bool) {
				if m.role == administrator {
					m.adminHoldsGlobs = sourceIf(!lenient, m.source)
				}
			},
		}.key("filesystem.globsMatchExistingOnly", "Accepts that on Linux a glob does not cover files made after the launch.").fixedAtLaunch(),
	}
}

func environmentKeys() []*key {
	return []*key{
		scalar[Inherit]{
			shape: oneOf([]Inherit{InheritSafe, InheritMinimal}), tightens: inOrder(InheritSafe, InheritMinimal),
			place: func(s *Settings) *Inherit { return &s.Environment.Inherit },
		}.key("environment.inherit", "Passes all variables that do not look secret, or only basic ones.").fixedAtLaunch(),
		grants("environment.pass", "Variables to pass in, even if they look secret. * stands for any text.", listOf(sourced(checkedText(checkVariablePattern))),
			(*merger).passVariables, func(s *Settings) Setting { return showWords(s, "environment.pass", s.Environment.Pass) }).fixedAtLaunch(),
		grants("environment.set", "Variables to set, by name.", mapOf(checkVariableName, plainText()), (*merger).setVariables, showVariables).fixedAtLaunch(),
	}
}

func approvalKeys() []*key {
	return []*key{
		scalar[AskPolicy]{
			shape: oneOf([]AskPolicy{AskOnRequest, AskUntrusted, AskNever}), place: func(s *Settings) *AskPolicy { return &s.Approvals.Policy },
			// Neither of untrusted and never is the stricter, and under full-access never runs commands unasked.
			tightens: func(m *merger, from, to AskPolicy) bool {
				return from == to || from == AskOnRequest && (to == AskUntrusted || m.Isolation.Mode.Value != FullAccess)
			},
		}.key("approvals.policy", "Asks about unlisted hosts, about commands too, or denies without asking.").fixedAtLaunch(),
		scalar[time.Duration]{
			shape: timeoutShape(), place: func(s *Settings) *time.Duration { return &s.Approvals.Timeout }, tightens: unchanged[time.Duration],
			shown: func(timeout time.Duration) any { return timeout.String() },
		}.key("approvals.timeout", `How long a question waits, such as "60s".`).fixedAtLaunch(),
		scalar[*url.URL]{
			shape: parsed(parseWebURL), place: func(s *Settings) **url.URL { return &s.Approvals.WebhookURL }, tightens: unchanged[*url.URL],
			shown: func(address *url.URL) any { return withoutSecrets(address) },
		}.key("approvals.webhook.url", "Where questions are posted.").fixedAtLaunch(),
		scalar[string]{
			shape: hostFileShape(plainText()), place: func(s *Settings) *string { return &s.Approvals.WebhookSecretFile }, tightens: unchanged[string],
		}.key("approvals.webhook.secretFile", "The signing secret's file, unless EGRESSBOX_WEBHOOK_SECRET is set.").fixedAtLaunch(),
		scalar[Reviewer]{
			shape: oneOf([]Reviewer{ReviewByUser, AutoReview}), place: func(s *Settings) *Reviewer { return &s.Approvals.Reviewer }, tightens: unchanged[Reviewer],
		}.key("approvals.reviewer", "auto_review: reviewerCommand answers first, and may pass to the user.").fixedAtLaunch(),
		scalar[[]string]{
			shape: hostCommandShape(), place: func(s *Settings) *[]string { return &s.Approvals.ReviewerCommand },
			tightens: func(_ *merger, from, to []string) bool { return slices.Equal(from, to) },
			shown:    func(words []string) any { return withoutArguments(words) },
		}.key("approvals.reviewerCommand", "The program that reviews, and its arguments.").fixedAtLaunch(),
		permission("approvals.autoApprove", "Under full-access, runs shell strings unasked, unless they are dangerous.",
			func(s *Settings) *bool { return &s.Approvals.AutoApprove }).fixedAtLaunch(),
	}
}

func gateKeys() []*key {
	return []*key{
		newKey("commands.rules", "Rules for commands, by their first words.", listOf(commandRuleShape()), (*merger).addCommands, showCommands).fixedAtLaunch(),
		grants("credentials", "Secrets that stay on the host, and the hosts that get them.", listOf(credentialShape()),
			(*merger).addCredentials, showCredentials).fixedAtLaunch(),
		actionKey("actions.push", "Pushing to a repository.", func(a *Actions) *Choice { return &a.Push }).followed(),
		actionKey("actions.openPullRequest", "Opening or editing a pull request.", func(a *Actions) *Choice { return &a.OpenPullRequest }).followed(),
		actionKey("actions.reviewOrMerge", "Reviewing or merging a pull request.", func(a *Actions) *Choice { return &a.ReviewOrMerge }).followed(),
		actionKey("actions.tracker", "Writing issues and comments.", func(a *Actions) *Choice { return &a.Tracker }).followed(),
		actionKey("actions.otherWrite", "Any other write to the forge.", func(a *Actions) *Choice { return &a.OtherWrite }).followed(),
		newKey("actions.branches", "Decisions on pushes by branch. * stands for any text.", mapOf(checkBranchPattern, choiceShape()),
			(*merger).addBranches, showBranches).followed(),
		grants("actions.repositories", "Repositories that may be written to, beside the project's own remotes.", listOf(sourced(parsed(parseRepository))),
			func(m *merger, names []Sourced[string]) {
				addWords(m, "actions.repositories", &m.actions.Repositories, names)
			},
			func(s *Settings) Setting {
				return showWords(s, "actions.repositories", s.actionsOrEmpty().Repositories)
			}).fixedAtLaunch(),
	}
}

func actionKey(name, about string, place func(*Actions) *Choice) draft {
	return newKey(name, about, choiceShape(),
		func(m *merger, choice Choice) { m.setAction(name, place(&m.actions), choice) },
		func(s *Settings) Setting {
			if s.Actions == nil {
				return single(Ask, "default, once a credential covers GitHub")
			}
			return single(*place(s.Actions), s.SourceOf(name))
		})
}
