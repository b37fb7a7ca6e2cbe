package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

// version is set by the Makefile.
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}

func versionCommand() command {
	return command{
		name: "version", summary: "Print the version", forms: []string{""}, checkArgs: atMost(0),
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				say("egressbox %s (%s, %s/%s)", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
				return 0, nil
			}
		},
	}
}
