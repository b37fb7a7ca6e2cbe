package commandgate

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxLength is the longest argument that Linux passes to a shell.
	maxLength = 128<<10 - 1
	// maxDepth bounds statements, wrappers and scripts within each other, and the braces in a word.
	maxDepth = 100
	// maxExpansion bounds the bytes that nested scripts and braces add up to.
	maxExpansion = 1 << 20
	// maxParserFrames is far more stack than maxDepth levels need.
	maxParserFrames = 5000
)

// A segment is one simple command: a program with its arguments. A wrapper and what it wraps are two.
type segment struct {
	words    []string
	readOnly bool
}

// findings is all that one command was seen to do.
type findings struct {
	// allowsVariables says that a program or script known only at run time is no danger by itself.
	allowsVariables bool

	segments []segment
	dangers  []Danger
	// firstDanger shows where dangers[0] was found.
	firstDanger string
	// plain holds the words if the whole string is one command that needs no shell.
	plain []string
	// effect says what the shell itself does beyond reading.
	effect        string
	networkClient string
	// refusal is set once a limit is passed.
	refusal string

	// values are what the string assigns to each variable, and fetched the names that it gives to downloaders.
	values  map[string][]string
	fetched map[string]bool

	downloads, searches, depth, expandedBytes, substitutedBytes int
}

// An input says where a command's standard input, and its substituted words, come from.
type input struct {
	piped, downloaded bool
	here              *syntax.Redirect
	downloadedWords   bool
	// found says that the input is what find found.
	found bool
}

func newFindings() *findings {
	return &findings{values: map[string][]string{}, fetched: map[string]bool{}}
}

func (f *findings) scanString(text string) {
	switch {
	case len(text) > maxLength:
		f.refusal = fmt.Sprintf("the string is longer than %d bytes; put it in a script file", maxLength)
	case !isKnown(text):
		f.refusal = "the string holds a NUL byte, which no shell can be given"
	default:
		if file := f.script(text, input{}); file != nil && f.refusal == "" && isPlain(file) && len(f.segments) > 0 {
			if words := f.segments[0].words; !slices.ContainsFunc(words, func(word string) bool { return !isKnown(word) }) {
				f.plain = words
			}
		}
	}
}

// isPlain reports whether file is a single command with no variable, redirection or substitution.
func isPlain(file *syntax.File) bool {
	if len(file.Stmts) != 1 {
		return false
	}
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Stmt:
			if node.Background || node.Negated {
				return false
			}
		case *syntax.File, *syntax.CallExpr, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		default:
			return false
		}
	}
	return true
}

var errTooDeep = errors.New("nested too deeply")

// A depthLimitedReader stops the parser, which has no limit of its own, from
// recursing without bound: it reads in small pieces, from wherever it has got to.
type depthLimitedReader struct{ text *strings.Reader }

func (r depthLimitedReader) Read(buffer []byte) (int, error) {
	var frame [1]uintptr
	if runtime.Callers(maxParserFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.text.Read(buffer)
}

// script scans shell text, and returns its tree if it has one.
func (f *findings) script(text string, in input) *syntax.File {
	if !f.chargeExpansion(len(text)) {
		return nil
	}
	text = strings.ReplaceAll(text, unknown, "${_}")
	// The parser takes a carriage return for a space or a line's end. To bash it is a letter.
	if strings.Contains(text, "\r") {
		if f.allowsVariables { // an agent writes files through here-documents
			f.addOpaque()
		} else {
			f.flagOpaque(Unparsed, "it holds a carriage return")
		}
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(depthLimitedReader{strings.NewReader(text)}, "")
	switch {
	case errors.Is(err, errTooDeep):
		f.refuseDepth()
	case err != nil:
		f.flagOpaque(Unparsed, err.Error())
	default:
		f.recordAssignments(file)
		f.walk(file, in)
		return file
	}
	return nil
}

func (f *findings) walk(root syntax.Node, in input) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if f.refusal != "" {
			return false
		}
		switch node := node.(type) {
		case *syntax.Stmt:
			f.statement(node, in)
			return false
		case *syntax.ProcSubst:
			if node.Op == syntax.CmdOut {
				for _, statement := range node.Stmts {
					f.statement(statement, input{piped: true, downloaded: in.downloaded})
				}
				return false
			}
		case *syntax.ExtGlob:
			if strings.ContainsAny(node.Pattern.Value, "$`<>") {
				f.flagOpaque(DynamicCommand, node.Pattern.Value)
			}
		}
		if f.effect == "" {
			f.effect = shellEffect(node)
		}
		return true
	})
}

func (f *findings) statement(statement *syntax.Stmt, in input) {
	if chain, ok := statement.Cmd.(*syntax.BinaryCmd); ok && len(statement.Redirs) == 0 {
		// A long chain is a deep tree, but it is not nesting.
		before, searches := f.downloads, f.searches
		f.statement(chain.X, in)
		if chain.Op == syntax.Pipe || chain.Op == syntax.PipeAll {
			in = input{piped: true, downloaded: in.downloaded || f.downloads > before, found: f.searches > searches}
		}
		f.statement(chain.Y, in)
		return
	}
	if !f.descend() {
		return
	}
	defer f.ascend()
	for _, redirect := range statement.Redirs {
		in = f.redirect(redirect, in)
	}
	switch command := statement.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		before := f.downloads
		f.walk(command, in)
		in.downloadedWords = f.downloads > before
		f.call(command.Args, in)
	default:
		f.walk(command, in)
	}
}

// redirect returns the command's input once the redirection is made.
func (f *findings) redirect(redirect *syntax.Redirect, in input) input {
	before := f.downloads
	f.walk(redirect, in)
	downloaded := f.downloads > before
	target := unquote(redirect.Word.Parts)
	if strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/") {
		f.networkClient, f.effect = target, "opens a connection"
	}
	if isDisk(target) && writes(redirect) {
		f.flag(RawWrite, "> "+target)
	}
	if redirect.N != nil && redirect.N.Value != "0" {
		return in
	}
	switch redirect.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		return input{here: redirect, downloaded: downloaded}
	case syntax.RdrIn:
		if !isStandardInput(target) {
			return input{piped: target == pipePath, downloaded: downloaded}
		}
	}
	return in
}

// command scans one program, and whatever its arguments tell it to run.
func (f *findings) command(words []string, in input) {
	if len(words) == 0 || !f.descend() {
		return
	}
	defer f.ascend()
	name, args := programName(words[0]), words[1:]
	f.segments = append(f.segments, segment{words, isReadOnly(words)})
	if !isKnown(name) {
		f.flag(dynamic(in.downloadedWords), strings.Join(words, " "))
		return
	}
	if subcommand, ok := strings.CutPrefix(name, "git-"); ok {
		name, args = "git", append([]string{subcommand}, args...)
	}
	if in.found && oneOf(name, "rm unlink") && slices.ContainsFunc(args, func(arg string) bool { return !isKnown(arg) }) {
		f.flag(RecursiveRemove, "find … "+strings.Join(words, " "))
	}
	if danger := dangerOf(name, args); danger != "" {
		f.flag(danger, strings.Join(words, " "))
	}
	if oneOf(name, downloaders) {
		f.downloads++
		for _, arg := range args { // It may have saved a file under any of these names.
			f.fetched[path.Base(arg)] = true
		}
	}
	if oneOf(name, downloaders) || oneOf(name, otherNetworkClients) {
		f.networkClient = name
	}
	f.unwrap(name, args, in)
}

const (
	downloaders         = "curl wget wget2 fetch aria2c http https xh nc ncat netcat"
	otherNetworkClients = "socat telnet ssh scp sftp ftp lftp tftp dig nslookup host drill whois ping ping6 traceroute tracepath mtr nmap"
)

func (f *findings) flag(danger Danger, where string) {
	if danger != DynamicCommand || !f.allowsVariables {
		f.record(danger, where)
	}
}

func (f *findings) record(danger Danger, where string) {
	if len(f.dangers) == 0 {
		f.firstDanger = shorten(where)
	}
	if !slices.Contains(f.dangers, danger) {
		f.dangers = append(f.dangers, danger)
	}
}

// flagOpaque records code that could be anything.
func (f *findings) flagOpaque(danger Danger, where string) {
	f.flag(danger, where)
	f.addOpaque()
}

func (f *findings) addOpaque() { f.segments = append(f.segments, segment{words: []string{unknown}}) }

func (f *findings) describeDangers() string {
	text := fmt.Sprintf("it %s (%s)", descriptions[f.dangers[0]], f.firstDanger)
	for _, danger := range f.dangers[1:] {
		text += ", and " + descriptions[danger]
	}
	return text
}

func (f *findings) descend() bool {
	if f.depth >= maxDepth {
		f.refuseDepth()
	}
	if f.refusal != "" {
		return false
	}
	f.depth++
	return true
}

func (f *findings) ascend() { f.depth-- }

func (f *findings) refuseDepth() {
	f.refusal = fmt.Sprintf("the command is nested more than %d levels deep; put it in a script file", maxDepth)
}

func (f *findings) chargeExpansion(bytes int) bool {
	if f.expandedBytes += bytes; f.expandedBytes > maxExpansion {
		f.refusal = fmt.Sprintf("the command expands to more than %d bytes; put it in a script file", maxExpansion)
	}
	return f.refusal == ""
}
