package commandgate

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxGuesses is how many values of one variable are tried. The rest count as unknown.
const maxGuesses = 16

// noteValues records all that a script assigns, wherever it stands, since a loop or a function can reorder it.
func (f *findings) noteValues(file *syntax.File) {
	note := func(name, value string) {
		if f.values == nil {
			f.values = map[string][]string{}
		}
		if len(f.values[name]) >= maxGuesses {
			value = unknown
		}
		if !slices.Contains(f.values[name], value) {
			f.values[name] = append(f.values[name], value)
		}
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Assign:
			switch {
			case node.Name == nil, node.Naked:
			case node.Append, node.Index != nil, node.Value == nil && node.Array != nil:
				note(node.Name.Value, unknown)
			case node.Value == nil:
				note(node.Name.Value, "")
			default:
				note(node.Name.Value, unquote(node.Value.Parts))
			}
		case *syntax.WordIter:
			for _, item := range node.Items {
				note(node.Name.Value, unquote(item.Parts))
			}
		case *syntax.CallExpr:
			if len(node.Args) > 0 && oneOf(node.Args[0].Lit(), "read printf mapfile readarray getopts") {
				for _, arg := range node.Args[1:] {
					note(unquote(arg.Parts), unknown)
				}
			}
		}
	}
}

// call scans a simple command. Where the string shows what an expansion stands
// for, that decides the dangers. The rules see the words as written too.
func (f *findings) call(args []*syntax.Word, in input) {
	before := len(f.dangers)
	f.command(f.arguments(args), in)
	var guessed [][]*syntax.Word
	for turn := 0; f.guessedBytes <= maxExpansion; turn++ {
		g := guesser{findings: f, turn: turn}
		words := g.words(args)
		if g.choices <= turn {
			if turn > 0 && f.guessedBytes <= maxExpansion { // every value has had its turn
				f.dangers = f.dangers[:before]
			}
			break
		}
		guessed = append(guessed, words)
	}
	for _, words := range guessed {
		f.command(f.arguments(words), in)
	}
}

// A guesser gives each expansion the value whose turn it is, or else its last.
type guesser struct {
	*findings
	turn, choices int
}

func (g *guesser) words(args []*syntax.Word) []*syntax.Word {
	var words []*syntax.Word
	literal := func(text string) {
		words = append(words, &syntax.Word{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: text}}})
	}
	for _, word := range args {
		if g.turn > 0 {
			g.guessedBytes += int(word.End().Offset() - word.Pos().Offset())
		}
		if text := word.Lit(); oneOf(text, "* ./*") && args[0].Lit() == "git" {
			g.choices = max(g.choices, 1)
			literal(text)
		} else if value, ok := g.value(word.Parts[0]); ok && len(word.Parts) == 1 {
			for field := range strings.FieldsSeq(value) {
				literal(field)
			}
		} else {
			words = append(words, &syntax.Word{Parts: g.parts(word.Parts)})
		}
	}
	return words
}

func (g *guesser) parts(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if quoted, ok := part.(*syntax.DblQuoted); ok {
			parts[i] = &syntax.DblQuoted{Parts: g.parts(quoted.Parts)}
		} else if value, ok := g.value(part); ok {
			parts[i] = &syntax.Lit{Value: value}
		}
	}
	return parts
}

func (g *guesser) value(part syntax.WordPart) (string, bool) {
	values := g.valuesOf(part)
	if g.guessedBytes > maxExpansion || len(values) == 0 || len(values) == 1 && values[0] == unknown {
		return "", false
	}
	value := values[min(g.turn, len(values)-1)]
	g.choices = max(g.choices, len(values))
	g.guessedBytes += len(value)
	return value, g.guessedBytes <= maxExpansion
}

func (f *findings) valuesOf(part syntax.WordPart) []string {
	switch part := part.(type) {
	case *syntax.ParamExp:
		if part.Param == nil || part.Excl || part.Length || part.Index != nil || part.Slice != nil || part.Repl != nil {
			return nil
		}
		values := f.values[part.Param.Value]
		switch {
		case part.Exp == nil && part.Param.Value == "PWD":
			return []string{"."}
		case part.Exp == nil:
			return values
		case part.Exp.Word != nil && (part.Exp.Op == syntax.DefaultUnset || part.Exp.Op == syntax.DefaultUnsetOrNull):
			return append(slices.Clip(values), unquote(part.Exp.Word.Parts))
		}
	case *syntax.CmdSubst:
		switch words := soleCommand(part.Stmts); {
		case len(words) == 1 && words[0] == "pwd":
			return []string{"."}
		case len(words) == 2 && words[0] == "which", len(words) == 3 && startsWith(words, []string{"command", "-v"}):
			return words[len(words)-1:]
		case printsShellSetUp(words):
			return []string{":"}
		}
	case *syntax.ProcSubst:
		if printsShellSetUp(soleCommand(part.Stmts)) {
			return []string{"/dev/null"}
		}
	}
	return nil
}

func soleCommand(statements []*syntax.Stmt) (words []string) {
	if len(statements) != 1 {
		return nil
	}
	if call, ok := statements[0].Cmd.(*syntax.CallExpr); ok {
		for _, word := range call.Args {
			words = append(words, unquote(word.Parts))
		}
	}
	return words
}

// printsShellSetUp reports whether a command is one whose manual says to give its output to eval.
func printsShellSetUp(words []string) bool {
	if len(words) == 0 {
		return false
	}
	name := programName(words[0])
	if _, operands := allOptions(words[1:], ""); len(operands) == 0 {
		return oneOf(name, "ssh-agent dircolors")
	}
	return oneOf(name, "pyenv rbenv nodenv goenv jenv fnm mise direnv opam brew conda mamba micromamba poetry kubectl helm gh npm") &&
		oneOf(words[1], "init env shellenv activate hook export shell shell.bash completion")
}
