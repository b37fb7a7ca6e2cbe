// Package fileview works out what a sandbox sees of the host: files, sockets and
// variables. A run goes through it in this order:
//
//	Recover          finish for runs that were killed
//	Build            decide; it only reads
//	View.Prepare     make egressbox's own folders
//	View.Guard       just before the launch
//	Guard.Finish     once the sandbox is dead
//	View.ThrownAway  name the work that goes with it
//	View.Discard     remove what Prepare made for this run alone
//
// Notices and errors hold file names that a sandbox may have chosen: print them
// through package printable.
package fileview

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/autorun"
	"github.com/egressbox/egressbox/internal/fileview/cachestore"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// Hostname is the sandbox's usual name. It belongs in NO_PROXY.
const Hostname = "egressbox"

const builtIn config.Source = "default"

const readOnlyProject = "project in read-only mode"

// Input is all that a view depends on, beside the file system.
type Input struct {
	Settings *config.Settings
	Project  project.Project
	Dirs     dirs.Dirs
	// Environ is the host's environment.
	Environ []string

	// Generated are further files to show, by path. /run/egressbox is free for them.
	// [View.Location] says where the command finds one.
	Generated map[string][]byte
	// Interception goes into the settings of the presets' tools.
	Interception Interception
	// ProjectMount, if set, takes the writes to the project: an Overlay mount, or
	// a Writable one whose Source is a copy. Its Path is filled in.
	ProjectMount *sandbox.Mount

	// systemRoot stands for / when tests supply the system folders.
	systemRoot string
	// sameFile lets tests stand in for a file system that ignores case.
	sameFile func(a, b string) bool
}

// A View is what one sandbox sees.
type View struct {
	// Plan lacks only the command and the proxy variables.
	Plan sandbox.Plan
	// Rules are what Plan.Mounts renders.
	Rules access.Rules
	// Notices are for the user. They include the project's.
	Notices []string
	// DroppedVariables names those left out because they look secret.
	DroppedVariables []string
	// GitReadOnly says that the project is a repository that --git-write would open.
	GitReadOnly bool
	// ManySubmodules says that a view made for the bwrap back end would have far fewer mounts.
	ManySubmodules bool
	// GateFolder is where agents' hooks look for the command gate's socket. It is empty without an agent.
	GateFolder string
	// Trust knows what this sandbox or an earlier one could write.
	Trust hosttrust.Record

	dirs         dirs.Dirs
	home         string            // with no link in it
	temporary    []string          // the folders that everyone expects to be thrown away
	root         string            // the project
	dotGits      []string          // where git looks for the project's submodules and worktrees
	gitDir       string            // its common git folder
	replaced     bool              // writes to the project do not reach the host
	links        map[string]string // the host's links that lead to grants
	devices      map[string]bool   // the granted nodes, and the links to them
	made         map[string][]byte // generated files
	caches       map[string]string // the host folder behind each persistent one
	cacheStore   string            // holds those of runs that may write the project
	kept         []cachestore.Kept // what the caches are for
	use          *cachestore.Use
	missing      []string // egressbox's own folders that must exist to be masked
	storeNotices []string // notices of what a read-only home could not store
	limits       []limit
	masks        map[string]limit         // by the path of each mount that is watched
	autorun      func() *autorun.Snapshot // nil unless the command can write the project
	cleanup      cleanup
	store        string // holds this run's caches
	agents       agentFiles
	// runDir is set on macOS alone.
	runDir *runDir
}

// A builder holds what is needed only on the way to a View.
type builder struct {
	*View
	in          Input
	files       hosttrust.Walker
	trust       hosttrust.Record // sees the files as files does
	asked       []access.Rule
	gitWritable bool
	git         gitFindings
	// toolVariables come with the user's settings for the presets' tools.
	toolVariables map[string]string
	// locators are the variables that lead to a grant.
	locators map[string]bool
	// scratch are the host's folders for temporary files, which are never shown unasked.
	scratch []string
}

// Build makes the view for this system's sandbox. It changes nothing on disk.
func Build(in Input) (*View, error) {
	if runtime.GOOS == "darwin" {
		return BuildForMacOS(in)
	}
	b := newBuilder(in)
	b.addPrivateFolders()
	b.addSystem()
	if err := b.addRules(); err != nil {
		return nil, err
	}
	if err := b.render(); err != nil {
		return nil, err
	}
	b.finishAgentPlan()
	b.addEnvironment()
	b.Plan.Hostname = b.hostname()
	b.Plan.NestedNamespaces = in.Settings.Isolation.AllowNestedNamespaces
	return b.View, nil
}

func newBuilder(in Input) *builder {
	b := &builder{in: in, scratch: scratchFolders[:], files: make(hosttrust.Walker, 256), View: &View{
		Notices:  append([]string(nil), in.Project.Notices...),
		dirs:     in.Dirs,
		root:     in.Project.Root,
		gitDir:   in.Project.CommonDir,
		replaced: in.ProjectMount != nil,
		links:    map[string]string{},
		devices:  map[string]bool{},
		made:     map[string][]byte{},
		caches:   map[string]string{},
	}}
	b.Plan.AllSockets = in.Settings.Network.AllowAllUnixSockets
	b.noteWritable()
	return b
}

// addRules adds what the settings ask for. Grants come first, since what needs a limit depends on them.
func (b *builder) addRules() error {
	if err := b.addProject(); err != nil {
		return err
	}
	b.addGrants()
	b.addSockets()
	b.addDevices()
	b.addSystemLinks()
	b.addTools()
	if err := b.addGit(); err != nil {
		return err
	}
	b.addCaches()
	b.addToolSettings()
	b.maskSystemSecrets()
	var faults config.Faults
	for _, step := range []func() error{b.addOwnFiles, b.addDenials, b.addGenerated, b.chooseDir} {
		faults.Add(step())
	}
	if err := faults.Err(); err != nil {
		return err
	}
	b.noteOverruled()
	b.noteOtherOwners()
	b.addLocators()
	b.watchAutorun()
	b.Trust = b.trust.With(b.writablePaths()...).Using(nil)
	return nil
}

func (b *builder) notice(format string, args ...any) {
	b.Notices = append(b.Notices, fmt.Sprintf(format, args...))
}

func (b *builder) getenv(name string) string { return envlist.Get(b.in.Environ, name) }

func (b *builder) readOnlyMode() bool { return b.in.Settings.Isolation.Mode.Value == config.ReadOnly }

func (b *builder) visible(path string) bool { return b.Rules.At(path).Level > access.None }

func (b *builder) writable(path string) bool { return b.Rules.At(path).Level == access.Write }

func (b *builder) addProject() error {
	p := b.in.Project
	if b.replaced && (p.Root == "" || b.readOnlyMode()) {
		return fmt.Errorf("--overlay needs a writable project, and %s is not one; change to a project's folder, in workspace-write mode", p.Dir)
	}
	if p.Root == "" {
		return nil
	}
	if p.AsTyped != "" && p.AsTyped != p.Dir {
		typed := b.files.Resolve(p.AsTyped)
		for _, l := range typed.Links {
			if b.leadsOutOfItsFolder(l) {
				return fmt.Errorf("the working folder is reached through %s, a link that a sandbox could have made; if you mean %s, change to it by that name", l.Path, p.Dir)
			}
		}
		b.keepLinks(typed)
	}
	rule := access.Rule{Path: p.Root, Effect: access.Grant, Level: access.Write, Name: "project", Source: cmp.Or(b.in.Settings.Isolation.Mode.Source, builtIn)}
	if b.readOnlyMode() {
		rule.Level, rule.Name = access.Read, readOnlyProject
	}
	b.Rules.Add(rule)
	return nil
}

// leadsOutOfItsFolder reports whether a sandbox could have made a link on the
// way to the working folder so as to get a different project.
func (b *builder) leadsOutOfItsFolder(l hosttrust.Link) bool {
	if !fsutil.Within(l.Path, b.root) {
		return b.trust.PlantedLink(hosttrust.Resolved{Links: []hosttrust.Link{l}}) != ""
	}
	for folder := l.Path; folder != b.root; folder = filepath.Dir(folder) {
		if b.trust.Lists(folder) && !fsutil.Within(b.in.Project.Dir, folder) {
			return true
		}
	}
	return false
}

func (b *builder) chooseDir() error {
	dir := b.in.Project.Dir
	b.Plan.Dir = dir
	switch verdict := b.Rules.At(dir); {
	case verdict.Level > access.None:
	case verdict.Rule.Effect == access.Limit:
		return fmt.Errorf("the working folder %s is hidden by %s, and a denial wins over every grant; narrow it (home is hidden without one), or change to another folder", dir, verdict.Rule)
	case dir == "/" && b.visible("/var"):
	default:
		if dir != "/" {
			b.Plan.Dir = b.emptyHome()
		}
		b.notice("%s is never a project, so its files are not shown and the command starts in %s; change to a project's folder, or use --read or --write", dir, b.Plan.Dir)
	}
	return nil
}
