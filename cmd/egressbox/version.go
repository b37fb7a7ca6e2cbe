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
		name: "version", summary: "Print the version", forms: []string{""},
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				if err := atMost(0, args); err != nil {
					return 0, err
				}
				say("egressbox %s (%s, %s/%s)", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
				return 0, nil
			}
		},
	}
}
