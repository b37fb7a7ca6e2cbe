// Package macos tests the real binary under the real Seatbelt, on loopback alone.
// The table of file rules is in package sandbox, which runs it on macOS too.
//
// Outside the suite, Maven 3.8 and 3.9, Java 17, pip 24.2 and Claude Code ran once on Linux, in the macOS view
// and launch. So did Bun, with its opens of the folders above the project made to fail, which stops 1.3.
package macos
