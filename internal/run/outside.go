package run

import (
	"fmt"
	"os"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/sandbox"
)

const unbrokered = "credentials, actions and network.requests do not apply outside the sandbox: the command can read the real secrets, and push unjudged"

func (r *run) hostPath() commandgate.HostPath {
	// The project holds a stranger's files even if no sandbox has yet been able to write it.
	return commandgate.HostPath{PATH: os.Getenv("PATH"), Writable: func(path string) bool {
		return fsutil.Within(path, r.Project.Root) || r.sandboxCanWrite(path)
	}}
}

// shell returns the program that runs a string. The gate reads strings as bash does.
func (r *run) shell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	if bash, err := r.hostPath().Find("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

// runOutside runs a trusted tool, or an approved chain that holds one, with no sandbox.
func (r *run) runOutside(verdict commandgate.Verdict) (int, error) {
	command, path := r.command, r.hostPath()
	for _, tool := range verdict.Tools {
		program, err := path.Find(tool)
		if err != nil {
			return 0, fmt.Errorf("%w: %w", errRefused, err)
		}
		if len(verdict.Words) > 0 {
			command = append([]string{program}, verdict.Words[1:]...)
		}
	}
	r.notices.detail("sandbox switched off for this command: " + verdict.Reason)
	// A shell reads the files that these two name, which may lie in the project.
	env := envlist.Without(envlist.Without(r.hostEnvironment(), "BASH_ENV"), "ENV")
	return r.runUnconfined(command, envlist.With(env, "PATH", path.Clean(verdict.Tools)))
}

func (r *run) runUnconfined(command, env []string) (int, error) {
	switch {
	case !broker.Needed(r.Settings):
	case r.isFullAccess():
		r.notices.warn(unbrokered)
	default:
		r.notices.detail(unbrokered) // the user's rule asks for a silent run, or the question has said so
	}
	options := r.streams()
	options.Backend, options.NoProxy = sandbox.App, true
	box, err := r.launch(sandbox.Plan{Command: command, Dir: r.Project.Dir, Env: env}, options)
	if err != nil {
		return 0, err
	}
	return r.supervise(box), nil
}

// hostEnvironment is for a command that nothing confines, and so nothing is hidden from.
func (r *run) hostEnvironment() []string {
	env := envlist.Without(os.Environ(), egress.WebhookSecretVariable)
	for name, value := range r.Settings.Environment.Set {
		env = envlist.With(env, name, value)
	}
	return envlist.With(envlist.With(env, "PWD", r.Project.Dir), runVariable, r.id)
}
