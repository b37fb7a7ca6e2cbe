// Package macos tests the real binary under the real Seatbelt, on loopback alone.
// The table of file rules is in package sandbox, which runs it on macOS too.
package macos
