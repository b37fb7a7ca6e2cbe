package commandgate

import (
	"cmp"
	"slices"
	"strings"
)

const shells = "sh bash rbash dash ash zsh ksh mksh csh tcsh fish"

// A wrapper is a program that runs the command in its arguments.
type wrapper struct {
	names    string
	valued   string // its options that take a value
	operands int    // how many come before the command
}

var wrappers = []wrapper{
	{names: "nohup setsid builtin command busybox toybox unbuffer chronic fakeroot arch unshare setpriv prlimit"},
	{names: "xvfb-run", valued: "-e -f -n -p -s -w --server-args --server-num"},
	{names: "systemd-run", valued: "-u -p -E -M --unit --property --setenv"},
	{names: "env", valued: "-u -C -S -P -a --unset --chdir --split-string --argv0"},
	{names: "sudo", valued: "-u -g -h -p -C -D -R -r -t -T -U --user --group --host --prompt --close-from --chdir --chroot --role --type --command-timeout --other-user"},
	{names: "doas pkexec run0", valued: "-u -C --user"},
	{names: "exec", valued: "-a"},
	{names: "nice", valued: "-n --adjustment"},
	{names: "ionice", valued: "-c -n --class --classdata"},
	{names: "stdbuf", valued: "-i -o -e --input --output --error"},
	{names: "time", valued: "-f -o --format --output"},
	{names: "caffeinate", valued: "-t -w"},
	{names: "strace ltrace", valued: "-a -b -e -E -I -o -O -p -P -s -S -u -X --output"},
	{names: "watch", valued: "-n -q -d? --interval --equexit"},
	{names: "xargs", valued: "-a -d -E -I -J -L -n -P -R -s -S -e? -i? -l? --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"},
	{names: "parallel", valued: "-a -j -n -N -I -S --jobs --max-args --arg-file --colsep --joblog"},
	{names: "timeout gtimeout", valued: "-k -s --kill-after --signal", operands: 1},
	{names: "flock", valued: "-w -E --timeout --wait --conflict-exit-code", operands: 1},
	{names: "chroot taskset chrt", operands: 1},
}

// unwrap scans the commands and scripts that a program is told to run.
func (f *findings) unwrap(name string, args []string, in input) {
	switch {
	case oneOf(name, shells):
		f.shell(name, args, in)
	case name == "eval":
		_, code := leadingOptions(args, "")
		f.code(strings.Join(code, " "), in)
	case name == "source", name == ".":
		if _, files := leadingOptions(args, ""); len(files) > 0 {
			f.scriptFile(name, files[0], in)
		}
	case name == "trap":
		if _, operands := leadingOptions(args, ""); len(operands) > 1 {
			f.script(operands[0], input{})
		}
	case name == "alias":
		for _, arg := range args {
			_, code, _ := strings.Cut(arg, "=")
			f.script(code, input{})
		}
	case oneOf(name, "su runuser script"):
		given, _ := allOptions(args, "-c -s -g -u --command --shell --group --user")
		if code, ok := given.value("-c --command"); ok {
			f.code(code, in)
		} else if name != "script" {
			f.scriptFile(name, "-", in)
		}
	case oneOf(name, "find gfind"):
		f.searches++
		f.findActions(args)
	case oneOf(name, "fd fdfind"):
		f.searches++
		if i := slices.IndexFunc(args, func(arg string) bool { return oneOf(arg, "-x -X --exec --exec-batch") }); i >= 0 && i+1 < len(args) {
			f.command(append(slices.Clone(args[i+1:]), "./"+unknown), input{found: true})
		}
	case name == "git":
		f.gitCommands(args)
	case oneOf(strings.TrimRight(name, "0123456789."), "python perl ruby node php pwsh"):
		f.interpreter(name, args, in)
	default:
		f.wrapped(name, args, in)
	}
}

func (f *findings) wrapped(name string, args []string, in input) {
	i := slices.IndexFunc(wrappers, func(known wrapper) bool { return oneOf(name, known.names) })
	if i < 0 {
		f.runner(name, args, in)
		return
	}
	given, rest := leadingOptions(args, wrappers[i].valued)
	rest = rest[min(wrappers[i].operands, len(rest)):]
	switch name {
	case "command":
		if given.has("-v -V") {
			return
		}
	case "env", "sudo":
		if split, ok := given.value("-S --split-string"); ok && name == "env" {
			f.code("env "+split+" "+strings.Join(rest, " "), in)
			return
		}
		for len(rest) > 0 && (rest[0] == "-" || strings.Contains(rest[0], "=")) {
			if variable, _, _ := strings.Cut(rest[0], "="); !isHarmlessVariable(variable) {
				f.effect = "sets " + shorten(variable)
			}
			rest = rest[1:]
		}
		if name == "sudo" && len(rest) == 0 && given.has("-s -i --shell --login") {
			f.scriptFile(name, "-", in)
		}
	case "flock":
		if len(rest) > 1 && named(rest[0], "-c --command") {
			rest = []string{"sh", "-c", rest[1]}
		}
	case "parallel":
		f.parallel(rest, in)
		return
	case "watch":
		if !given.has("-x --exec") {
			f.code(strings.Join(rest, " "), in)
			return
		}
	case "xargs":
		if len(rest) == 0 {
			return
		}
		if placeholder, ok := given.value("-I -J -i --replace"); ok {
			rest = substitute(rest, cmp.Or(placeholder, "{}"), unknown)
		} else {
			rest = append(slices.Clone(rest), unknown)
		}
		in = input{downloadedWords: in.downloaded, found: in.found}
	}
	f.command(rest, in)
}

func substitute(words []string, placeholder, text string) []string {
	words = slices.Clone(words)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], placeholder, text)
	}
	return words
}

func (f *findings) findActions(args []string) {
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "-delete":
			f.flag(RecursiveRemove, "find "+strings.Join(args, " "))
		case oneOf(args[i], "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -printf"):
			i++ // its value may look like an action
		case oneOf(args[i], "-exec -execdir -ok -okdir"):
			start := i + 1
			for i < len(args) && args[i] != ";" && (args[i] != "+" || args[i-1] != "{}") {
				i++
			}
			f.command(substitute(args[start:i], "{}", "./"+unknown), input{found: true})
		}
	}
}

func (f *findings) shell(name string, args []string, in input) {
	checksOnly := len(args) > 0 && args[0] == "-n" && !slices.ContainsFunc(args, func(arg string) bool { return arg == "-i" || strings.HasPrefix(arg, "+") })
	args = slices.Clone(args)
	for i, arg := range args {
		if len(arg) > 1 && arg[0] == '+' {
			args[i] = "-" + arg[1:]
		}
	}
	given, operands := leadingOptions(args, "-o -O --rcfile --init-file")
	switch {
	case given.has("-c --command"):
		// The string is judged as bash reads it, and without the options that $1 or $@ would bring.
		if oneOf(name, "csh tcsh fish") || len(operands) > 1 && slices.ContainsFunc(operands[1:], isOption) {
			f.flag(ShellString, name+" "+strings.Join(args, " "))
		}
		if len(operands) > 0 {
			f.code(operands[0], in)
		}
	case given.has("--version --help"), checksOnly:
	case len(operands) == 0 || given.has("-s"):
		f.scriptFile(name, "-", in)
	default:
		f.scriptFile(name, operands[0], in)
	}
}

// code scans text that a shell parses after expanding it, so that an unknown part can be anything.
func (f *findings) code(text string, in input) {
	if !isKnown(text) {
		f.flagOpaque(dynamic(in.downloadedWords), text)
	}
	f.script(strings.ReplaceAll(text, unknown, "_"), in)
}

// scriptFile scans what a shell reads from file, unless that is a file on disk.
func (f *findings) scriptFile(shell, file string, in input) {
	switch {
	case file == pipePath:
		f.flagOpaque(dynamic(in.downloadedWords), shell+" <(…)")
	case f.wasFetched(file):
		f.flag(DownloadToShell, shell+" "+file)
	case !isStandardInput(file):
	case in.piped, in.downloaded:
		f.record(dynamic(in.downloaded), "… | "+shell)
		f.addOpaque()
	case in.here != nil:
		f.script(hereText(in.here), input{})
	}
}

func isStandardInput(file string) bool { return oneOf(file, "- /dev/stdin /dev/fd/0 /proc/self/fd/0") }

func dynamic(downloaded bool) Danger {
	if downloaded {
		return DownloadToShell
	}
	return DynamicCommand
}
