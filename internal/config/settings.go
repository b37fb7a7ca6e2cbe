package config

import (
	"net/netip"
	"net/url"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// Settings is every layer merged and checked: what one run goes by.
type Settings struct {
	Isolation   Isolation
	Network     Network
	Filesystem  Filesystem
	Environment Environment
	Approvals   Approvals
	Commands    []CommandRule
	Credentials []Credential
	// Actions is nil unless some layer has the key.
	Actions *Actions
	Clients map[string]Client
	// Authority is nil unless some layer has the key.
	Authority *Authority
	// Files are the settings files that were read or looked for.
	Files Files
	// Notices say what was ignored, and why. The user must see them.
	Notices []string
	// Presets are those in force. Their grants are already in the fields above.
	Presets []string
	// EmptyPresets are those of them that allow no host, because they found no registry.
	EmptyPresets []string
	// Profile is the one in force, if any, and Profiles are all that could be chosen.
	Profile  string
	Profiles []string

	agents  []Agent
	sources map[string]Source
	inputs  *inputs
}

// Files names the settings files of one run.
type Files struct {
	Admin      string
	User       string // or the --config file
	Repository string
}

// A Source says where a setting was written: "FILE:LINE", "--read", "preset npm" or "default".
type Source string

// Sourced is a setting with its origin.
type Sourced[T any] struct {
	Value  T
	Source Source
}

// A Path is absolute and clean, with ~ expanded and no link resolved. In a deny
// list it may be a glob, in which case its literal parts are escaped.
type Path struct {
	Path   string
	IsGlob bool
	// Optional marks a path that is a preset's or egressbox's own, and need not exist.
	Optional bool
	// Tracked marks a preset's file that repositories track. A mount would keep git from
	// switching branches, so where git can write, a change to it is named instead of refused.
	Tracked bool
	Source  Source
	// ofWorkDir marks a relative denial where there is no project.
	ofWorkDir bool
}

// Mode says what a command may write.
type Mode string

// The modes.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "full-access"
)

// Isolation is the "isolation" key, except its "network", which is in [Network.Policy].
type Isolation struct {
	Mode                  Sourced[Mode]
	Backend               sandbox.Backend
	Protected             []Path
	AllowNestedNamespaces bool
	AllowTrustService     bool
	AllowFileEvents       bool
}

// Network is the "network" key.
type Network struct {
	Policy              policy.Settings
	AllowUnixSockets    []Path
	AllowAllUnixSockets bool
	AllowLocalBinding   bool
	Publish             []PublishedPort
	// Upstream is the proxy to go through. If it is nil, UpstreamFromHost says
	// whether the host's proxy variables apply.
	Upstream         *url.URL
	UpstreamFromHost bool
	ProxyEnv         bool
	Requests         []RequestRule
}

// A PublishedPort shows a port of the sandbox on the host's 127.0.0.1.
type PublishedPort struct{ Host, Sandbox uint16 }

// A Choice is what a rule says of a command, a request or an action.
type Choice string

// The choices, from the most lenient to the strictest.
const (
	Allow Choice = "allow"
	Ask   Choice = "ask"
	Deny  Choice = "deny"
)

// Stricter returns the stricter of the two. The empty Choice yields to any other.
func (c Choice) Stricter(other Choice) Choice {
	if c == "" || other == Deny || other == Ask && c == Allow {
		return other
	}
	return c
}

// A RequestRule judges the HTTP requests to a host.
type RequestRule struct {
	Host policy.Rule
	// Methods are in capitals. None means all.
	Methods []string
	// Path starts with a slash. * stands for part of one segment and ** for any
	// number of segments. Empty means all.
	Path     string
	Decision Choice
	// TightenOnly marks a rule that no other can outweigh: an ask or a deny from
	// the administrator's or the repository's file.
	TightenOnly bool
	Source      Source
}

// Filesystem is the "filesystem" key.
type Filesystem struct {
	// AllowDevices lie below /dev, and may be globs.
	AllowDevices []Path

	AllowRead, AllowWrite, DenyRead, DenyWrite []Path
	// Caches are the folders under home that last between runs: "keep", and the presets'. Each is
	// private to the project, and stands in for the host's folder of that name.
	Caches                 []Path
	AllowGitConfig         bool
	AllowGitWrite          bool
	GlobsMatchExistingOnly bool
}

// Inherit says which of the caller's variables a command gets.
type Inherit string

// The ways to inherit.
const (
	InheritSafe    Inherit = "safe"
	InheritMinimal Inherit = "minimal"
)

// Environment is the "environment" key.
type Environment struct {
	Inherit Inherit
	Pass    []string
	Set     map[string]string
}

// AskPolicy says when a person is asked.
type AskPolicy string

// The policies.
const (
	AskOnRequest AskPolicy = "on-request"
	AskUntrusted AskPolicy = "untrusted"
	AskNever     AskPolicy = "never"
)

// A Reviewer is who sees a question first.
type Reviewer string

// The reviewers.
const (
	ReviewByUser Reviewer = "user"
	AutoReview   Reviewer = "auto_review"
)

// Approvals is the "approvals" key.
type Approvals struct {
	Policy            AskPolicy
	Timeout           time.Duration
	WebhookURL        *url.URL
	WebhookSecretFile string
	Reviewer          Reviewer
	// ReviewerCommand is empty unless the reviewer is auto_review.
	ReviewerCommand []string
	AutoApprove     bool
}

// A CommandRule judges the commands that start with Prefix.
type CommandRule struct {
	Prefix   []string
	Decision Choice
	Outside  bool
	Source   Source
}

// A Credential is a secret that stays on the host.
type Credential struct {
	Env    string
	Hosts  []policy.Rule
	From   SecretSource
	Source Source
}

// A SecretSource has exactly one field set.
type SecretSource struct {
	Env       string
	File      string
	Command   []string
	GitHubApp *GitHubApp
}

// GitHubApp is a source of installation tokens.
type GitHubApp struct {
	AppID          string // "appId": the App's id or client id
	InstallationID int64  // "installationId"
	PrivateKeyFile string // "privateKeyFile"
}

// Actions is the "actions" key, with Ask for what no layer sets.
type Actions struct {
	Push, OpenPullRequest, ReviewOrMerge, Tracker, OtherWrite Choice
	// Branches refines Push by ref.
	Branches []BranchRule
	// PushFloor is the least strict that a push can be, whatever Branches says.
	// It comes from the administrator's or the repository's "push", and may be empty.
	PushFloor Choice
	// Repositories are OWNER/NAME on github.com, or HOST/PATH.
	Repositories []string
}

// A BranchRule is one entry of "actions.branches".
type BranchRule struct {
	// Pattern is a branch name or a full ref. * stands for any text, slashes too.
	Pattern  string
	Decision Choice
	// TightenOnly is as in [RequestRule].
	TightenOnly bool
	Source      Source
}

// A Client is a user of the shared proxy or of a gateway. It has a TokenFile, Addresses or both.
type Client struct {
	TokenFile string
	// Addresses are masked, and never IPv4 in its IPv6 form. No other client has
	// the same range, but one may have a wider or a narrower one.
	Addresses []netip.Prefix
	Profile   string
}

// An Authority signs for intercepted hosts, where egressbox did not start the clients.
type Authority struct{ CertificateFile, KeyFile string }
