// Package envlist works on environments in the form of [os.Environ].
package envlist

import (
	"maps"
	"slices"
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

// FromMap returns the variables in the order of their names.
func FromMap(variables map[string]string) []string {
	environ := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		environ = append(environ, name+"="+variables[name])
	}
	return environ
}
