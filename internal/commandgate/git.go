package commandgate

import (
	"path"
	"slices"
	"strings"
)

func gitGlobalOptions(args []string) (options, []string) {
	return leadingOptions(args, "-C -c --git-dir --work-tree --namespace --super-prefix --config-env --attr-source")
}

// gitValued lists the options that take a value, by subcommand.
var gitValued = map[string]string{
	"push": "-o --push-option --repo --receive-pack --exec", "clean": "-e --exclude",
	"branch": "-u", "checkout": "-b -B", "switch": "-c -C", "restore": "-s --source",
}

func gitDanger(args []string) Danger {
	global, args := gitGlobalOptions(args)
	if len(args) == 0 {
		return ""
	}
	subcommand, args := args[0], args[1:]
	given, operands := allOptions(args, gitValued[subcommand])
	switch subcommand {
	case "push", "send-pack":
		forced := given.has("-f --force --mirror --prune -d --delete") || slices.ContainsFunc(operands, forcesOrDeletes) || slices.ContainsFunc(global, makesPushForce)
		return when(forced, GitForcePush)
	case "reset":
		return when(given.has("--hard"), GitDiscard)
	case "clean":
		dry := given.has("-n --dry-run") && !given.has("--no-dry-run")
		unguarded := slices.ContainsFunc(global, func(o option) bool { return strings.HasPrefix(strings.ToLower(o.value), "clean.requireforce") })
		return when((given.has("-f --force") || unguarded) && !dry, GitDiscard)
	case "branch":
		return when(given.has("-D") || given.has("-d --delete") && given.has("-f --force"), GitDiscard)
	case "checkout":
		return when(given.has("-f --force") || !given.has("-p --patch") && slices.ContainsFunc(operands, isWholeTree), GitDiscard)
	case "switch":
		return when(given.has("-f --force --discard-changes"), GitDiscard)
	case "restore":
		indexOnly := given.has("-S --staged") && !given.has("-W --worktree")
		return when(!indexOnly && !given.has("-p --patch") && slices.ContainsFunc(operands, isWholeTree), GitDiscard)
	case "rm", "checkout-index":
		whole := given.has("-a --all") || slices.ContainsFunc(operands, isWholeTree)
		return when(whole && given.has("-f --force") && !given.has("--cached -n --dry-run --prefix"), GitDiscard)
	case "read-tree":
		return when(given.has("--reset") && given.has("-u"), GitDiscard)
	case "worktree", "submodule":
		return when(len(operands) > 0 && oneOf(operands[0], "remove deinit") && given.has("-f --force"), GitDiscard)
	case "stash", "reflog":
		return when(len(args) > 0 && oneOf(args[0], "clear expire"), GitDiscard)
	case "filter-branch", "filter-repo":
		return GitDiscard
	default:
		return when(!isKnown(subcommand), DynamicCommand)
	}
}

// forcesOrDeletes reads a refspec. A colon alone pushes the matching branches.
func forcesOrDeletes(refspec string) bool {
	return strings.HasPrefix(refspec, "+") || strings.HasPrefix(refspec, ":") && refspec != ":"
}

func makesPushForce(global option) bool {
	key, value, _ := strings.Cut(strings.ToLower(global.value), "=")
	return global.name == "-c" && strings.HasPrefix(key, "remote.") &&
		(strings.HasSuffix(key, ".mirror") && !oneOf(value, "false no off 0") || strings.HasSuffix(key, ".push") && forcesOrDeletes(value))
}

func isWholeTree(pathspec string) bool {
	return pathspec != "" && (oneOf(path.Clean(pathspec), ". * : :/*") || path.Base(path.Clean(pathspec)) == "..")
}

// gitCommands scans the commands that git's arguments tell it to run.
func (f *findings) gitCommands(args []string) {
	global, args := gitGlobalOptions(args)
	for _, given := range global {
		key, value, _ := strings.Cut(given.value, "=")
		if given.name != "-c" || !strings.HasPrefix(strings.ToLower(key), "alias.") {
			continue
		}
		code, isShell := strings.CutPrefix(value, "!")
		if !isShell {
			code = "git " + value
		}
		f.code(code+" "+strings.Join(args[min(1, len(args)):], " "), input{})
	}
	switch {
	case startsWith(args, []string{"submodule"}) && slices.Contains(args, "foreach"):
		_, code := leadingOptions(args[slices.Index(args, "foreach")+1:], "")
		f.code(strings.Join(code, " "), input{})
	case startsWith(args, []string{"bisect", "run"}):
		f.command(args[2:], input{})
	case startsWith(args, []string{"rebase"}):
		given, _ := allOptions(args[1:], "-x -X -s --exec")
		for _, option := range given {
			if named(option.name, "-x --exec") {
				f.code(option.value, input{})
			}
		}
	}
}

func isReadOnlyGit(args []string) bool {
	global, args := gitGlobalOptions(args)
	if slices.ContainsFunc(global, func(given option) bool { return !oneOf(given.name, "-C -P --no-pager --no-optional-locks --version") }) {
		return false
	}
	if len(args) == 0 {
		return true
	}
	given, operands := allOptions(args[1:], "")
	switch args[0] {
	case "status", "log", "show", "diff", "blame", "shortlog", "describe", "rev-parse", "rev-list", "merge-base", "ls-files", "ls-tree", "cat-file", "show-ref", "grep", "version":
		return !given.has("--output --ext-diff --textconv --filters -O --open-files-in-pager --help")
	case "branch", "tag", "remote":
		listing := !slices.ContainsFunc(given, func(o option) bool {
			return !oneOf(o.name, "-a -r -v -l --all --remotes --verbose --list --show-current")
		})
		return listing && (len(operands) == 0 || args[0] != "remote" && given.has("-l --list"))
	case "stash", "worktree":
		return len(args) == 2 && args[1] == "list"
	default:
		return false
	}
}
