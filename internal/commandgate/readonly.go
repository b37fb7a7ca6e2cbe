package commandgate

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// alwaysReadOnly lists programs that no argument makes write a file or run another.
const alwaysReadOnly = ": true false echo pwd cd ls cat head tail wc nl tac rev cut tr paste join comm cmp diff fold column " +
	"grep egrep fgrep basename dirname realpath readlink stat du df id whoami groups uname nproc uptime ps free " +
	"which type printenv seq sleep expr od hexdump md5sum sha1sum sha256sum sha512sum cksum jq exit"

// isReadOnly judges one segment. What a wrapper runs is a segment of its own.
func isReadOnly(words []string) bool {
	folder, name := path.Split(words[0])
	if folder != "" && !oneOf(folder, "/bin/ /usr/bin/") {
		return false
	}
	args := words[1:]
	switch {
	case oneOf(name, alwaysReadOnly), oneOf(name, "command nice timeout"):
		return true
	case name == "printf":
		return len(args) > 0 && !mayBeOption(args[0])
	case slices.ContainsFunc(args, func(arg string) bool { return !isKnown(arg) && mayBeOption(arg) }):
		return false
	}
	given, operands := allOptions(args, "")
	switch name {
	case "env":
		return len(args) == 0 || !isOption(args[0])
	case "bash", "sh", "dash", "zsh":
		return onlyRunsItsString(name, args)
	case "xargs":
		return !given.has("--process-slot-var")
	case "test", "[":
		return !given.has("-v -R") // these evaluate a subscript
	case "set":
		return !given.has("-k -a") && !slices.ContainsFunc(operands, func(operand string) bool { return operand != "pipefail" })
	case "find":
		return !slices.ContainsFunc(args, func(arg string) bool {
			return oneOf(arg, "-delete -exec -execdir -ok -okdir -fls -fprint -fprint0 -fprintf")
		})
	case "rg":
		return !given.has("--pre --hostname-bin -z --search-zip")
	case "sort":
		return !given.has("-o --output --compress-program")
	case "tree":
		return !given.has("-o -R")
	case "file":
		return !given.has("-C --compile")
	case "uniq":
		return len(operands) == 0 || len(operands) == 1 && isKnown(operands[0])
	case "date":
		return !given.has("-s --set") && (len(operands) == 0 || len(operands) == 1 && strings.HasPrefix(operands[0], "+"))
	case "hostname":
		return len(args) == 0
	case "sed":
		return len(given) == 1 && given.has("-n") && len(operands) > 0 && strings.Trim(operands[0], "0123456789,$") == "p"
	case "git":
		return isReadOnlyGit(args)
	default:
		return false
	}
}

// onlyRunsItsString holds for a shell that does nothing but run a string, as bash would read it.
func onlyRunsItsString(shell string, args []string) bool {
	given, operands := leadingOptions(args, "-o")
	plain := !slices.ContainsFunc(given, func(o option) bool {
		return !oneOf(o.name, "-c -l -e -u -x --login --noprofile --norc") && o != option{"-o", "pipefail"}
	})
	if !plain || !given.has("-c") || len(operands) != 1 {
		return false
	}
	return shell == "bash" || !strings.ContainsAny(operands[0], "$(") && !strings.Contains(operands[0], "&>")
}

func mayBeOption(word string) bool { return strings.HasPrefix(word, unknown) || isOption(word) }

// isHarmlessVariable reports whether setting name cannot change which program
// runs, or what it loads. Programs do not read short lower-case names.
func isHarmlessVariable(name string) bool {
	return oneOf(name, "LANG LC_ALL LC_COLLATE LC_CTYPE TZ NO_COLOR COLUMNS CI") ||
		name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// shellEffect says what a piece of syntax does beyond reading, or returns "".
func shellEffect(node syntax.Node) string {
	// Bash runs the substitutions that it finds in a variable's value while doing arithmetic.
	const evaluates = "evaluates text as an expression"
	switch node := node.(type) {
	case *syntax.Redirect:
		if writes(node) {
			return "writes to " + shorten(unquote(node.Word.Parts))
		}
	case *syntax.Assign:
		if node.Name == nil || node.Index != nil || node.Array != nil {
			return evaluates
		}
		if !isHarmlessVariable(node.Name.Value) {
			return "sets " + shorten(node.Name.Value)
		}
	case *syntax.WordIter:
		if !isHarmlessVariable(node.Name.Value) {
			return "sets " + shorten(node.Name.Value)
		}
	case *syntax.FuncDecl, *syntax.DeclClause, *syntax.CoprocClause:
		return "declares a function or a variable"
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.TestClause:
		return evaluates
	case *syntax.ParamExp:
		if node.Excl || node.Index != nil || node.Slice != nil || node.Exp != nil &&
			(node.Exp.Op == syntax.OtherParamOps || node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
			return evaluates
		}
	}
	return ""
}

func writes(redirect *syntax.Redirect) bool {
	if redirect.N != nil && strings.HasPrefix(redirect.N.Value, "{") {
		return true // it sets a variable
	}
	target := unquote(redirect.Word.Parts)
	switch redirect.Op {
	case syntax.RdrIn, syntax.DplIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		return false
	case syntax.DplOut:
		if oneOf(target, "1 2 -") {
			return false
		}
	}
	return !oneOf(target, "/dev/null /dev/stdout /dev/stderr")
}
