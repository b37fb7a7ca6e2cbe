package commandgate

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxValues is how many values of one variable are tried. The rest count as unknown.
const maxValues = 16

// recordAssignments records all that a script assigns, wherever it stands, since a loop or a function can reorder it.
func (f *findings) recordAssignments(file *syntax.File) {
	note := func(name, value string) {
		if len(f.values[name]) >= maxValues {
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
	var substituted [][]*syntax.Word
	for round := 0; f.substitutedBytes <= maxExpansion; round++ {
		s := substituter{findings: f, round: round}
		words := s.words(args)
		if s.choices <= round {
			if round > 0 && f.substitutedBytes <= maxExpansion { // every value has been tried
				f.dangers = f.dangers[:before]
			}
			break
		}
		substituted = append(substituted, words)
	}
	for _, words := range substituted {
		f.command(f.arguments(words), in)
	}
}

// A substituter gives each expansion the value for this round, or else its last.
type substituter struct {
	*findings
	round, choices int
}

func (s *substituter) words(args []*syntax.Word) []*syntax.Word {
	var words []*syntax.Word
	literal := func(text string) {
		words = append(words, &syntax.Word{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: text}}})
	}
	for _, word := range args {
		if s.round > 0 {
			s.substitutedBytes += int(word.End().Offset() - word.Pos().Offset())
		}
		if text := word.Lit(); oneOf(text, "* ./*") && args[0].Lit() == "git" {
			s.choices = max(s.choices, 1)
			literal(text)
		} else if value, ok := s.value(word.Parts[0]); ok && len(word.Parts) == 1 {
			for field := range strings.FieldsSeq(value) {
				literal(field)
			}
		} else {
			words = append(words, &syntax.Word{Parts: s.parts(word.Parts)})
		}
	}
	return words
}

func (s *substituter) parts(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if quoted, ok := part.(*syntax.DblQuoted); ok {
			parts[i] = &syntax.DblQuoted{Parts: s.parts(quoted.Parts)}
		} else if value, ok := s.value(part); ok {
			parts[i] = &syntax.Lit{Value: value}
		}
	}
	return parts
}

func (s *substituter) value(part syntax.WordPart) (string, bool) {
	values := s.valuesOf(part)
	if s.substitutedBytes > maxExpansion || len(values) == 0 || len(values) == 1 && values[0] == unknown {
		return "", false
	}
	value := values[min(s.round, len(values)-1)]
	s.choices = max(s.choices, len(values))
	s.substitutedBytes += len(value)
	return value, s.substitutedBytes <= maxExpansion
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
