// Package config reads, merges, shows, edits and follows egressbox's settings.
//
// [Load] merges the administrator's, the user's and the repository's files with
// the variables and the flags. [Settings.Watch] follows later edits, and an
// [Editor] makes them. docs/configuration.md describes every key.
package config

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

const defaultAdminFile = "/etc/egressbox/sandbox.json"

const trustVariable = "EGRESSBOX_TRUST_PROJECT_CONFIG"

var errNotLoaded = errors.New("these settings did not come from config.Load")

// A Request says whose settings to load. Its paths are absolute.
type Request struct {
	Dirs dirs.Dirs
	// Project is the project's root. If it is empty, no repository's file and no
	// project's entry applies, and paths relative to the project are left out, except
	// for denials where WorkDir is granted.
	Project string
	// WorkDir is what paths in flags and variables are relative to.
	WorkDir string
	// Env is the caller's environment, as from [os.Environ].
	Env []string
	// AdminFile is the usual one, in /etc, if empty.
	AdminFile string
	Flags     Flags
	// Trust knows where earlier sandboxes could write. A preset runs no tool from
	// there, and a project's entry that is named through a link there only tightens.
	Trust hosttrust.Record

	// faults is set by [Check] alone.
	faults *faultList
}

func (r *Request) getenv(name string) string { return envlist.Get(r.Env, name) }

// setting returns one of the variables that are the user's own settings.
func (r *Request) setting(name string) string {
	if r.Flags.SkipUser {
		return ""
	}
	return r.getenv(name)
}

// choose returns the flag's value, else the variable's.
func (r *Request) choose(flagValue, flag, variable string) Sourced[string] {
	if flagValue != "" {
		return Sourced[string]{flagValue, Source(flag)}
	}
	return Sourced[string]{r.setting(variable), Source(variable)}
}

// UserFile returns the path of the user's settings, or of the file that
// --config or EGRESSBOX_CONFIG puts in their place. It reads nothing.
func (r Request) UserFile() (string, error) {
	path, _, err := r.userFile()
	return path, err
}

func (r *Request) userFile() (path string, namedBy Source, err error) {
	given := r.choose(r.Flags.Config, "--config", "EGRESSBOX_CONFIG")
	if given.Value == "" {
		return r.Dirs.SettingsFile(), "", nil
	}
	path, err = r.flagPath(given.Source, given.Value)
	return path, given.Source, err
}

func (r *Request) flagPath(flag Source, text string) (string, error) {
	path, err := absolute(text, r.Dirs.Home, r.WorkDir)
	if err == nil && path == "" {
		path, err = filepath.Abs(text)
	}
	if err != nil {
		return "", errorAt(flag, "%v", err)
	}
	return path, nil
}

func (r *Request) selection() selection {
	return selection{r.Project, r.choose(r.Flags.Profile, "--profile", "EGRESSBOX_PROFILE")}
}

// inputs is everything that Settings were merged from. It does not change once they are.
type inputs struct {
	request                 Request
	admin, user, repository *file
	// enclosing are the repository's files of earlier projects around this one.
	enclosing                []*file
	trustsRepository         bool
	inline, variables, flags *layer
	// vanished is what the user's file held before it was emptied or removed during a run.
	vanished *layer
	presets  *presetStore
	// profiles are the sorted names of those that can be chosen.
	profiles []string
	// isForClient leaves out the list of clients, which would else be merged once for each.
	isForClient bool
	isReload    bool
}

// Load reads and merges every layer. A fault in one of them is an [*Error].
func Load(request Request) (*Settings, error) {
	in, err := readInputs(request)
	if err != nil {
		return nil, err
	}
	return in.resolve(request.selection())
}

func readInputs(request Request) (in *inputs, err error) {
	in = &inputs{request: request, trustsRepository: request.setting(trustVariable) == "1", presets: &presetStore{}}
	if in.inline, err = request.inlineLayer(); err != nil {
		return nil, err
	}
	if in.variables, err = request.variableLayer(); err != nil {
		return nil, err
	}
	if in.flags, err = request.flagLayer(); err != nil {
		return nil, err
	}
	if err := in.readOwnFiles(); err != nil {
		return nil, err
	}
	if in.repository, err = request.readRepository(); err != nil {
		return nil, err
	}
	in.profiles = in.profileNames()
	in.enclosing, err = request.readEnclosing()
	return in, err
}

func (in *inputs) readOwnFiles() (err error) {
	if in.admin == nil || !in.admin.isPinned {
		if in.admin, err = in.request.readFile(cmp.Or(in.request.AdminFile, defaultAdminFile), maxFileSize); err != nil {
			return err
		}
	}
	path, namedBy, err := in.request.userFile()
	if err != nil {
		return err
	}
	if in.request.Flags.SkipUser {
		in.user = &file{layer: &layer{}, path: path, isStream: true}
	}
	if in.user != nil && (in.user.isStream || in.user.isPinned) {
		return nil
	}
	if namedBy != "" && isPipe(path) {
		in.user, err = in.request.readStream(path)
		return err
	}
	if in.user, err = in.request.readFile(path, maxFileSize); err == nil && namedBy != "" && in.user.state.missing {
		return errorAt(namedBy, "%s does not exist; correct the path, or create the file", path)
	}
	return err
}

// Reload reads the user's and the administrator's files again, unless they are
// pinned (see [Settings.Pinning]). All else stays as it was at [Load], the
// repository's file too, since a sandbox may have written it.
//
// A file that has become empty or is gone may be in the middle of a save, so
// its denials are kept, with a notice.
func (s *Settings) Reload() (*Settings, error) {
	if s.inputs == nil {
		return nil, errNotLoaded
	}
	before := s.inputs
	in := *before
	in.isReload = true
	if err := in.readOwnFiles(); err != nil {
		return nil, err
	}
	if in.admin.isBlank && !before.admin.isBlank {
		return nil, errorAt(Source(in.admin.path), "the administrator's file is empty or gone; to clear it for running sandboxes, write {} in it")
	}
	if !in.user.isBlank {
		in.vanished = nil
	} else if !before.user.isBlank {
		in.vanished = before.user.layer
	}
	in.profiles = in.profileNames()
	return in.resolve(in.request.selection())
}

// ForProfile merges the same files again for a client of the shared proxy: with
// that profile, and with no project. An empty name means no profile.
func (s *Settings) ForProfile(name string) (*Settings, error) {
	if s.inputs == nil {
		return nil, errNotLoaded
	}
	in := *s.inputs
	in.repository, in.enclosing = absentFile(""), nil
	in.request.Project, in.request.Flags.Profile, in.isForClient = "", name, true
	in.request.Env = append(slices.Clone(in.request.Env), "EGRESSBOX_PROFILE=")
	return in.resolve(selection{profile: Sourced[string]{name, "clients"}})
}

// ForProject merges the same files again for a run in that project, with the
// project's own file as it is now. Unlike [Load], it asks no preset's tool twice.
// It is for network rules: relative paths in the user's file stay where they were.
func (s *Settings) ForProject(root string) (_ *Settings, err error) {
	if s.inputs == nil {
		return nil, errNotLoaded
	}
	in := *s.inputs
	in.request.Project = root
	if in.repository, err = in.request.readRepository(); err != nil {
		return nil, err
	}
	if in.enclosing, err = in.request.readEnclosing(); err != nil {
		return nil, err
	}
	in.profiles = in.profileNames()
	return in.resolve(in.request.selection())
}

// SourceOf says where a key with a single value, such as "isolation.network", was set.
func (s *Settings) SourceOf(key string) Source { return cmp.Or(s.sources[key], "default") }
