package launch

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview"
)

// The kernel tells nobody but the caller why a call has failed. So a failure's cause is looked
// for in the command's words, and in the end of its output if that has passed through egressbox.

// maxSymptoms bounds the paths that are looked at.
const maxSymptoms = 256

// A symptom is a thing that the command may have tried.
type symptom struct {
	attempt fileview.Attempt
	path    string
}

// symptoms holds what a failed command shows.
type symptoms struct {
	paths []symptom
	// The rest need no path.
	foreignCall, namespace, crossDevice, otherGroup, otherOwner bool
}

func (s *symptoms) add(attempt fileview.Attempt, dir string, paths ...string) {
	for _, path := range paths {
		if path == "" || path[0] == '-' || len(s.paths) == maxSymptoms {
			continue
		}
		s.paths = append(s.paths, symptom{attempt, fromFolder(dir, path)})
	}
}

func splitAt(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// readOutput knows the C library's messages in English, and the names that Node and Python give them.
func (s *symptoms) readOutput(output, dir string) {
	for _, line := range slices.Backward(splitAt(output, "\r\n")) {
		words, lower := splitAt(line, " \t'\"`‘’:,()\x1b"), strings.ToLower(line)
		if quoted := splitAt(" "+line, "'\"‘’"); len(quoted) > 1 {
			words = nil
			for i := 1; i < len(quoted); i += 2 {
				words = append(words, quoted[i])
			}
		}
		// In a folder that is read-only, any word would pass for a new file's name.
		paths := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return len(words) > 2 && !strings.ContainsAny(word, "/.") })
		switch {
		case containsAny(lower, "read-only file system", "erofs"):
			s.add(fileview.Writing, dir, paths...)
		case containsAny(lower, "resource busy", "ebusy"):
			s.add(fileview.Removing, dir, words...)
		case containsAny(lower, "cross-device link", "exdev"):
			s.crossDevice = true
		case containsAny(lower, "permission denied", "eacces", "no such file", "enoent", "not found"):
			s.add(fileview.Reading, dir, words...)
		case containsAny(lower, "value too large for", "eoverflow"):
			s.otherOwner = true
		case strings.Contains(lower, "bad system call"):
			s.foreignCall = true
		case containsAny(lower, "unshare failed: operation not permitted", "no permissions to creat", "failed to move to new namespace", "no usable sandbox", "cannot clone: operation not permitted"):
			s.namespace = true
		case containsAny(lower, "changing group of", "changing ownership of", "chgrp") && strings.Contains(lower, "invalid argument"):
			s.otherGroup = true
		}
	}
}

// readCommand splits a shell's script roughly. A wrong guess seldom names a path that the view is in the way of.
func (s *symptoms) readCommand(args []string, dir, home string) {
	isShell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[0]))
	if !isShell || len(args) < 3 || !strings.HasPrefix(args[1], "-") || !strings.HasSuffix(args[1], "c") {
		s.readWords(args, dir)
		return
	}
	for _, simple := range splitAt(strings.NewReplacer(">", " > ", " ~/", " "+home+"/").Replace(strings.ReplaceAll(args[2], ">~/", "> ~/")), ";&|\n()`") {
		words := splitAt(simple, " \t'\"<")
		if at := slices.Index(words, ">"); at >= 0 {
			s.add(fileview.Writing, dir, words[len(words)-1])
			words = words[:at]
		}
		for len(words) > 0 && (strings.Contains(words[0], "=") || slices.Contains([]string{"then", "do", "else", "exec", "env", "{"}, words[0])) {
			words = words[1:]
		}
		if len(words) == 2 && words[0] == "cd" {
			dir = fromFolder(dir, words[1])
		} else if len(words) > 0 {
			s.readWords(words, dir)
		}
	}
}

func fromFolder(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func (s *symptoms) readWords(words []string, dir string) {
	args := words[1:]
	last := args[max(len(args)-1, 0):]
	hasFlag := func(letters string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, letters)
		})
	}
	switch filepath.Base(words[0]) {
	case "git":
		s.readGit(args, dir)
		return
	case "rm", "rmdir", "unlink":
		s.add(fileview.Removing, dir, args...)
	case "mv":
		s.add(fileview.Removing, dir, args[:len(args)-len(last)]...)
		s.add(fileview.Writing, dir, last...)
	case "sed", "perl":
		if hasFlag("i") {
			s.add(fileview.Removing, dir, last...)
		}
	case "touch", "mkdir", "tee":
		s.add(fileview.Writing, dir, args...)
	case "cp", "install", "ln", "chmod":
		s.add(fileview.Writing, dir, last...)
	case "chgrp":
		s.otherGroup = true
	case "unshare", "bwrap", "podman", "buildah":
		s.namespace = true
	}
	if strings.Contains(words[0], "/") {
		args = words
	}
	s.add(fileview.Reading, dir, args...)
}

func (s *symptoms) readGit(args []string, dir string) {
	for len(args) > 1 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-C" {
			dir = fromFolder(dir, args[1])
		}
		if args[0] == "-C" || args[0] == "-c" {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return
	}
	has := func(words string) bool {
		return slices.ContainsFunc(args[1:], func(arg string) bool { return slices.Contains(strings.Fields(words), arg) })
	}
	operands := len(slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") }))
	var commits, configures bool
	switch args[0] {
	case "add", "am", "checkout", "cherry-pick", "commit", "fetch", "gc", "merge", "mv", "pull", "rebase", "reset", "restore", "revert", "rm", "switch", "update-ref":
		commits = true
	case "branch", "tag":
		commits = operands > 0 && !has("-l --list --contains --merged --no-merged --points-at --verify")
	case "stash":
		commits = !has("list show")
	case "worktree", "submodule":
		commits = has("add remove update")
	case "config":
		configures = (operands > 1 || has("--unset")) && !has("get --get --get-all --get-regexp --global --system -f --file")
	case "remote":
		configures = has("add remove rm rename set-url")
	}
	if commits {
		s.add(fileview.Committing, dir, dir)
	} else if configures {
		s.add(fileview.Configuring, dir, dir)
	}
}
