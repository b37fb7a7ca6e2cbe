package descriptors

import "os"

// A Windows program inherits no numbered descriptors.

func isInherited(int) bool  { return false }
func isPipeOrFile(int) bool { return false }
func isTerminal(int) bool   { return false }
func adopt(int) *os.File    { return nil }
