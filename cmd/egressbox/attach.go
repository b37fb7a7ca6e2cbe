package main

import (
	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/attach"
	"github.com/egressbox/egressbox/internal/cli"
)

func attachCommand() command {
	return command{
		name: "attach", summary: "Filter the network of a container, a pod or a virtual machine", checkArgs: atMost(0),
		forms: []string{"(--pid PID | --netns PATH | --self | --interface NAME) [flags]", "--oci-hook [flags]"},
		define: func(flags *pflag.FlagSet) action {
			options := cli.AttachOptions{Version: currentVersion()}
			target := &options.Target
			flags.IntVar(&target.PID, "pid", 0, "the network of the process `PID`, until that ends")
			flags.StringVar(&target.Netns, "netns", "", "the network namespace at `PATH`, until that is removed")
			flags.BoolVar(&target.Self, "self", false, "this process's own network, as a sidecar")
			flags.StringVar(&target.Interface, "interface", "", "the clients behind the bridge or tap device `NAME`")
			isHook := flags.Bool("oci-hook", false, "the container that a runtime describes on standard input, in the background")
			check := flags.Bool("check", false, "only exit with 0 if another attach is filtering that network, and 1 if not")
			remove := flags.Bool("remove", false, "take the rules off, so that the network is open again")
			defineNetworkFlags(flags, &options.Flags)
			flags.StringVar(&options.Flags.Config, "config", "", "use `FILE` in place of the user's settings")
			flags.StringVar(&options.Name, "name", "", "the network's `NAME`, for the log and approvers")
			flags.StringVar(&options.MetricsListen, "metrics-listen", "", "serve metrics and health on `ADDR`, once the filter is on")
			flags.BoolVar(&options.LogStdout, "log-stdout", false, "write the audit log's lines to standard output too")
			defineReportingFlags(flags, &options.Reporting)
			return func([]string) (int, error) {
				chosen := 0
				for _, isGiven := range []bool{target.PID != 0, target.Netns != "", target.Self, target.Interface != "", *isHook} {
					if isGiven {
						chosen++
					}
				}
				switch {
				case chosen != 1 || target.PID < 0:
					return 0, usageError("give one of --pid (of a container that is running), --netns, --self and --interface")
				case *isHook && (*remove || *check || options.Flags.Profile != ""):
					return 0, usageError("--oci-hook takes its profile from the container, and goes with neither --remove nor --check")
				case *isHook:
					return cli.OCIHook(options)
				case *remove && *check:
					return 0, usageError("give only one of --remove and --check")
				case *check:
					return checkFilter(*target)
				case *remove:
					return 0, removeRules(*target)
				}
				return cli.Attach(options)
			}
		},
	}
}

func removeRules(target attach.Target) error {
	switch wasFiltered, err := attach.Remove(target); {
	case err != nil:
		return err
	case wasFiltered:
		say("no longer filtering %s", cli.DescribeTarget(target))
	default:
		say("there were no rules for %s", cli.DescribeTarget(target))
	}
	return nil
}

func checkFilter(target attach.Target) (int, error) {
	switch isFiltering, err := attach.IsFiltering(target); {
	case err != nil:
		return 0, err
	case isFiltering:
		say("filtering %s", cli.DescribeTarget(target))
		return 0, nil
	default:
		say("nothing is filtering %s", cli.DescribeTarget(target))
		return 1, nil
	}
}
