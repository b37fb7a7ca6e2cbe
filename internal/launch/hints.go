package launch

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/sandbox"
)

const (
	maxHints  = 3
	maxSignal = 64
	// statusBadSystemCall follows Linux's SIGSYS.
	statusBadSystemCall = lastOwnStatus + 31
)

// hintAtFailure speaks only where the sandbox is in the way of something that the command is seen to have tried.
func (p *Process) hintAtFailure() {
	s := p.sandbox
	_, inSandbox := p.job.(*sandbox.Process)
	isSignal := p.status > lastOwnStatus && p.status <= lastOwnStatus+maxSignal // git exits 255, too
	if !inSandbox || s.shown == nil || p.status == 0 || isSignal && p.status != statusBadSystemCall {
		return
	}
	found := symptoms{foreignCall: p.status == statusBadSystemCall}
	dir := p.dir(s.base.Dir)
	if p.LastOutput != nil {
		found.readOutput(p.LastOutput(), dir)
	}
	// A block is a likelier cause than any guess from the words.
	if !found.foreignCall && s.blocks.Load() == p.blocksBefore {
		found.readCommand(p.Args, dir, s.Dirs.Home)
	}
	p.hintAt(found)
}

// hintAtMissingProgram is for one that the host finds through a link.
func (p *Process) hintAtMissingProgram(err error, dir string, env []string) {
	if !errors.Is(err, sandbox.ErrNotFound) || p.sandbox.shown == nil {
		return
	}
	var found symptoms
	folders := filepath.SplitList(envlist.Get(env, "PATH"))
	if strings.Contains(p.Args[0], "/") {
		folders = []string{dir}
	}
	for _, folder := range folders {
		found.add(fileview.Reading, fromFolder(dir, folder), p.Args[0])
	}
	p.hintAt(found)
}

func (p *Process) hintAt(found symptoms) {
	s := p.sandbox
	var hints []string
	add := func(applies bool, hint string) {
		if applies && hint != "" && len(hints) < maxHints && !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	if runtime.GOOS == "linux" {
		add(found.foreignCall, "\"Bad system call\" is how the sandbox ends a program of another architecture, such as a 32-bit one; use a build for "+runtime.GOARCH)
		add(found.namespace && !s.Settings.Isolation.AllowNestedNamespaces, "the command may not make namespaces of its own; set isolation.allowNestedNamespaces")
		add(found.otherGroup && os.Geteuid() != 0, "a file can be given to no group but your main one in a sandbox; run chgrp on the host")
		add(found.otherOwner && s.options.Overlay == AnyOverlay, "on overlayfs, a file of another user or group cannot be changed; use --overlay-copy")
		add(found.crossDevice && s.options.Overlay == AnyOverlay, "on overlayfs, a folder that the project already has cannot be renamed; use --overlay-copy")
		add(found.crossDevice, "the project, each grant, /tmp and each folder above a protected path are separate file systems in the sandbox, and no rename or hard link crosses them; use mv or cp")
	}
	for _, each := range found.paths {
		add(true, s.shown.Obstacle(each.attempt, each.path))
	}
	for _, hint := range hints {
		if p.Notify != nil && strings.Contains(hint, " --") {
			hint += " as the sandbox starts"
		}
		p.notify(Hint, hint)
	}
}
