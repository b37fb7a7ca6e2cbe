package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// The Seatbelt back end has no build tag, so that every system can test it.

const probeTimeout = 10 * time.Second

// startSeatbelt has init, which stays outside, start the command through sandbox-exec.
func startSeatbelt(sandboxExec string, plan Plan, options Options) (*Sandbox, error) {
	var terminal string
	if options.Terminal != nil {
		terminal = options.Terminal.Name()
	}
	var inside []string
	var err error
	if plan.Env, inside, err = holdBackLoaderVariables(plan); err != nil {
		return nil, err
	}
	return startOnLoopback(Seatbelt, plan, options, func(proxyPort uint16) ([]string, error) {
		rendered, err := renderProfile(plan, surroundings{proxyPort, options.HostPorts, terminal})
		if err != nil {
			return nil, fmt.Errorf("the seatbelt back end cannot enforce this: %w", err)
		}
		prefix := slices.Concat([]string{sandboxExec}, rendered.arguments(), []string{"--"})
		if err := probeSeatbelt(prefix); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return append(prefix, inside...), nil
	})
}

// holdBackLoaderVariables keeps from sandbox-exec the variables that would act
// before it has confined itself. The words that it returns set them inside, by
// way of env, which also gives a shell's statuses for a program that cannot be run.
func holdBackLoaderVariables(plan Plan) (env, words []string, err error) {
	var held []string
	for _, variable := range plan.Env {
		if strings.HasPrefix(variable, "DYLD_") || strings.HasPrefix(variable, "Malloc") {
			held = append(held, variable)
		} else {
			env = append(env, variable)
		}
	}
	searchPath := envlist.Get(plan.Env, "PATH")
	switch {
	case !strings.Contains(plan.Command[0]+searchPath, "="):
		return env, append([]string{"/usr/bin/env", "--"}, held...), nil
	case len(held) == 0: // env would take the program for a variable
		return env, nil, nil
	default:
		name, _, _ := strings.Cut(held[0], "=")
		return nil, nil, fmt.Errorf("%s cannot be passed while the program's name or PATH holds a =; unset it", name)
	}
}

// probeSeatbelt runs a program that does nothing. Without it, a failure of
// sandbox-exec would pass for the command's own exit status.
func probeSeatbelt(prefix []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	// sandbox-exec is the system's own, and the paths in its arguments are only the profile's.
	system := hosttrust.Host{Writable: func(string) bool { return false }}
	_, output, err := system.Output(ctx, hosttrust.Command{Words: append(slices.Clip(prefix), "/usr/bin/true"), MaxOutput: 64 << 10})
	said := printable.Line(strings.Join(strings.Fields(string(output)), " "))
	switch _, ran := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not start a sandbox within %v", prefix[0], probeTimeout)
	case !ran:
		return err
	case strings.Contains(said, "sandbox_apply"):
		return fmt.Errorf("%s; macOS does not let one sandbox start another, so run egressbox outside the one that it is in", said)
	default:
		return fmt.Errorf("%s could not run /usr/bin/true under the profile (%w): %s", prefix[0], err, said)
	}
}
