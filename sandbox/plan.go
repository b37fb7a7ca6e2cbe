package sandbox

// A Backend is a way to launch a [Plan].
type Backend string

// The back ends.
const (
	Auto     Backend = "auto"     // the system's sandbox; never App
	Bwrap    Backend = "bwrap"    // Linux, with bubblewrap 0.6 or later
	Builtin  Backend = "builtin"  // Linux, with no other program
	Seatbelt Backend = "seatbelt" // macOS
	App      Backend = "app"      // an ordinary process: no boundary
)

// A Plan says what runs in a sandbox, and what it can see. It is plain data:
// each back end renders it, and refuses to launch what it cannot enforce.
type Plan struct {
	// Command is looked up on the PATH in Env, inside the sandbox.
	Command []string
	Dir     string
	// Env is the whole environment, as NAME=VALUE.
	Env []string
	// Hostname gives way to the machine's own where it cannot be set, as in a container.
	Hostname string
	// Mounts build the file view up from nothing, in order: a later one covers
	// an earlier one. The back end adds /dev and /proc.
	Mounts []Mount
	// Watched are mounts that lie on the host's files. Linux drops or moves such a mount when
	// the host replaces, removes or renames its file, and the path then shows the new one.
	Watched []Watch
	// Sockets are the host's Unix sockets, or folders of them, that the command
	// may connect to. They must be in the file view too.
	Sockets []string
	// AllSockets lets the command connect to any Unix socket in the file view.
	AllSockets bool
	// NestedNamespaces lets the command make sandboxes of its own.
	NestedNamespaces bool
	// Listen matters only to [Seatbelt], where the command shares the host's
	// loopback. On Linux it has its own, and can always listen there.
	Listen Listen
	// TrustService matters only to [Seatbelt]. It lets the command have macOS
	// verify certificates, which can fetch addresses outside the proxy.
	TrustService bool
	// FileEvents matters only to [Seatbelt]. It lets the command watch folders through
	// FSEvents, which may also name changed files that are not in the file view.
	FileEvents bool
}

// A Watch names a mount of which [Options.Dropped] hears.
type Watch struct {
	Path string
	// Essential has every process killed as soon as the mount is lost. The status is then 137.
	Essential bool
}

// Listen says on which of the host's TCP ports a command may take connections.
type Listen struct {
	Ports []uint16
	Any   bool
	// Never holds over both.
	Never []uint16
}

// A MountKind says what a [Mount] puts at its path.
type MountKind string

// The kinds of mount.
const (
	ReadOnly     MountKind = "read-only"     // Source, with all mounts below it
	Writable     MountKind = "writable"      // the same, writable; below /dev, its devices work
	Scratch      MountKind = "scratch"       // an empty folder that is thrown away
	HiddenFolder MountKind = "hidden-folder" // a folder that cannot be read or written
	HiddenFile   MountKind = "hidden-file"   // the same for a file or a socket
	Generated    MountKind = "generated"     // a read-only file that holds Content
	Symlink      MountKind = "symlink"       // a link to Source
	Overlay      MountKind = "overlay"       // Source, with writes going to Upper
)

// The kinds whose Path is a glob, with *, ?, [a-z], ** and \ but no braces. They
// take access away from each match and all below it, in either case of letters,
// and for files made later too. Only [Seatbelt] can enforce them.
const (
	ReadOnlyGlob MountKind = "read-only-glob"
	HiddenGlob   MountKind = "hidden-glob"
)

// A Mount is one entry of the file view.
//
// Path is absolute and passes through no link. If it does not exist it is made,
// with its parents, so below a ReadOnly or Writable mount it has to exist. The
// Source of a ReadOnly, Writable or Overlay mount is an absolute path on the
// host with no link in it; if a link has appeared there, the launch fails.
//
// [Seatbelt] makes and moves nothing, and only judges the host's own paths. So
// it takes no Scratch, Generated or Overlay mount, Source must equal Path, and
// a Symlink must be the host's. In return, Path need not exist.
type Mount struct {
	Kind    MountKind `json:"kind"`
	Path    string    `json:"path"`
	Source  string    `json:"source,omitempty"`
	Content []byte    `json:"-"`
	// Upper and Work are overlayfs's two folders, on one file system. Its
	// markers are user.overlay.* attributes.
	Upper string `json:"upper,omitempty"`
	Work  string `json:"work,omitempty"`
}
