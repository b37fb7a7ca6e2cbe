// Package earlyinit makes egressbox a sandbox's init before net/http, Prometheus
// and goproxy have been initialised. Init needs none of them, and they would add
// about a tenth to every launch.
//
// Go initialises the ready package whose import path sorts first, so this one
// follows package sandbox at once. It must import nothing else.
package earlyinit

import "github.com/egressbox/egressbox/sandbox"

func init() { sandbox.Init() }
