// Package earlyexec runs the commonest exec before net/http, Prometheus and goproxy
// have been initialised, which would add a third to its time: one with no flag and no terminal.
//
// Go initialises the ready package whose import path sorts first, so this one
// follows package net at once. It must import nothing that needs net/url.
package earlyexec
