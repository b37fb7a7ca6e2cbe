// Package envlist works on environments in the form of [os.Environ].
package envlist

import (
	"maps"
	"slices"
	"strings"
)

// Get returns a variable's value, or "". As in package exec, the last of several wins.
func Get(environ []string, name string) string {
	for _, pair := range slices.Backward(environ) {
		if len(pair) > len(name) && pair[len(name)] == '=' && pair[:len(name)] == name {
			return pair[len(name)+1:]
		}
	}
	return ""
}

// Without removes every value of a variable. Like [slices.Delete], it reuses environ.
func Without(environ []string, name string) []string {
	prefix := name + "="
	return slices.DeleteFunc(environ, func(pair string) bool { return strings.HasPrefix(pair, prefix) })
}

// With gives a variable one value. It reuses environ.
func With(environ []string, name, value string) []string {
	return append(Without(environ, name), name+"="+value)
}

// FromMap returns the variables in the order of their names.
func FromMap(variables map[string]string) []string {
	environ := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		environ = append(environ, name+"="+variables[name])
	}
	return environ
}
