// Package testneed lets a test say what it needs from the machine.
package testneed

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an outside program, or calls [Missing] with the
// name of the Debian package that holds it.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not installed (Debian package "+debianPackage+")")
	}
	return path
}

// Missing skips the test. Under CI=true it fails it, so that CI cannot pass by running less.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(what)
	}
	t.Skip(what)
}
