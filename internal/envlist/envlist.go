// Package envlist works on environments in the form of [os.Environ].
package envlist

import (
	"maps"
	"runtime"
	"slices"
	"strings"
)

// Lookup returns a variable's value. As in package exec, the last of several wins.
func Lookup(environ []string, name string) (value string, found bool) {
	for _, pair := range slices.Backward(environ) {
		if sets(pair, name) {
			return pair[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func Get(environ []string, name string) string {
	value, _ := Lookup(environ, name)
	return value
}

func sets(pair, name string) bool {
	own, _, ok := strings.Cut(pair, "=")
	return ok && (own == name || runtime.GOOS == "windows" && strings.EqualFold(own, name))
}

// Without removes every value of a variable. Like [slices.Delete], it reuses environ.
func Without(environ []string, name string) []string {
	return slices.DeleteFunc(environ, func(pair string) bool { return sets(pair, name) })
}

// With gives a variable one value. It reuses environ.
func With(environ []string, name, value string) []string {
	return append(Without(environ, name), name+"="+value)
}

// Merge returns a new environment, in which each of added replaces any of its name.
func Merge(environ, added []string) []string {
	environ = slices.Clone(environ)
	for _, pair := range added {
		name, value, _ := strings.Cut(pair, "=")
		environ = With(environ, name, value)
	}
	return environ
}

// FromMap returns the variables in the order of their names.
func FromMap(variables map[string]string) []string {
	environ := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		environ = append(environ, name+"="+variables[name])
	}
	return environ
}
