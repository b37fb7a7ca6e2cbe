package commandgate

import (
	"slices"
	"strings"
)

// An option is "-x" or "--name", with its value if it takes one.
type option struct{ name, value string }

type options []option

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// named reports whether name is in list, or abbreviates a long option there.
func named(name, list string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if item == name || len(name) > 2 && strings.HasPrefix(item, name) {
			return true
		}
	}
	return false
}

func (o options) has(list string) bool {
	_, found := o.value(list)
	return found
}

func (o options) value(list string) (string, bool) {
	i := slices.IndexFunc(o, func(given option) bool { return named(given.name, list) })
	if i < 0 {
		return "", false
	}
	return o[i].value, true
}

// leadingOptions reads options up to the first operand, as getopt does. valued
// lists those that take a value. One written as "-i?" takes only an attached one.
func leadingOptions(args []string, valued string) (found options, rest []string) {
	for len(args) > 0 && isOption(args[0]) {
		if args[0] == "--" {
			return found, args[1:]
		}
		found, args = readOption(found, args, valued)
	}
	return found, args
}

// allOptions also reads the options that follow operands, as GNU tools and git do.
func allOptions(args []string, valued string) (found options, operands []string) {
	for len(args) > 0 {
		switch {
		case args[0] == "--":
			return found, append(operands, args[1:]...)
		case isOption(args[0]):
			found, args = readOption(found, args, valued)
		default:
			operands, args = append(operands, args[0]), args[1:]
		}
	}
	return found, operands
}

func readOption(found options, args []string, valued string) (options, []string) {
	word, rest := args[0], args[1:]
	if strings.HasPrefix(word, "--") {
		name, value, attached := strings.Cut(word, "=")
		if !attached && len(rest) > 0 && named(name, valued) {
			value, rest = rest[0], rest[1:]
		}
		return append(found, option{name, value}), rest
	}
	for i := 1; i < len(word); i++ {
		name, value := "-"+word[i:i+1], word[i+1:]
		required := oneOf(name, valued)
		if required && value == "" && len(rest) > 0 {
			value, rest = rest[0], rest[1:]
		}
		if required || oneOf(name+"?", valued) {
			return append(found, option{name, value}), rest
		}
		found = append(found, option{name: name})
	}
	return found, rest
}
