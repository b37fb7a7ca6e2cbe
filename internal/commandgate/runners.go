package commandgate

import (
	"path"
	"slices"
	"strings"
)

// runner scans the command that a package or environment manager is told to run.
func (f *findings) runner(name string, args []string, in input) {
	verbs, operands := "", 0
	switch name {
	case "npx", "bunx", "uvx", "nix-shell":
	case "uv", "poetry", "pipenv", "pdm", "hatch", "conda", "mamba", "micromamba":
		verbs = "run"
	case "npm", "pnpm", "yarn", "bundle", "rbenv", "pyenv", "asdf":
		verbs = "exec dlx"
	case "direnv":
		verbs, operands = "exec", 1
	default:
		return
	}
	const valued = "-c -n -p -w -C --call --run --command --name --prefix --package --python --with --from --extra --group --project --directory --filter --workspace"
	given, rest := leadingOptions(args, valued)
	if verbs != "" {
		if len(rest) == 0 || !oneOf(rest[0], verbs) {
			return
		}
		given, rest = leadingOptions(rest[1:], valued)
	}
	first := len(f.segments)
	if code, ok := given.value("-c --call --run --command"); ok {
		f.code(code, in)
	} else {
		f.command(rest[min(operands, len(rest)):], in)
	}
	// A rule that allows the runner covers what it runs.
	for i := first; i < len(f.segments); i++ {
		f.segments[i].readOnly = true
	}
}

// interpreter flags a download that is the program, and not its data.
func (f *findings) interpreter(name string, args []string, in input) {
	inline := "-c -e -E -p -r --eval --print"
	given, operands := leadingOptions(args, inline+" -m -W -X -I")
	code, isInline := given.value(inline)
	switch {
	case given.has("-m --version --help"):
	case isInline:
		if in.downloadedWords && code == unknown {
			f.flag(DownloadToShell, name)
		}
	case len(operands) == 0 || isStandardInput(operands[0]):
		if in.downloaded {
			f.flag(DownloadToShell, name)
		}
	case operands[0] == pipePath && in.downloadedWords, f.wasFetched(operands[0]):
		f.flag(DownloadToShell, name)
	}
}

func (f *findings) wasFetched(file string) bool {
	return isKnown(path.Base(file)) && !isStandardInput(file) && f.fetched[path.Base(file)]
}

// parallel takes its arguments, or else whole commands, from behind ::: or from its input.
func (f *findings) parallel(rest []string, in input) {
	end := slices.IndexFunc(rest, func(word string) bool { return strings.HasPrefix(word, ":::") })
	switch {
	case len(rest) == 0:
		f.scriptFile("parallel", "-", in)
	case end < 0:
		f.code(strings.Join(rest, " "), in)
	case end > 0:
		f.code(strings.Join(rest[:end], " "), in)
	default:
		for _, code := range rest[1:] {
			f.code(code, in)
		}
	}
}
